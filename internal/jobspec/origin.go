package jobspec

import "fmt"

// origin is the line that a value came from, in a tree shaped like the job. A nil origin is a
// value that the file did not give.
type origin struct {
	line int
	// fields is keyed by Go field name for a struct, and by key for a map.
	fields map[string]*origin
	items  []*origin
}

func (o *origin) field(name string) *origin {
	if o == nil {
		return nil
	}
	return o.fields[name]
}

func (o *origin) list() []*origin {
	if o == nil {
		return nil
	}
	return o.items
}

func (o *origin) set(name string, child *origin) {
	if o.fields == nil {
		o.fields = map[string]*origin{}
	}
	o.fields[name] = child
}

func (o *origin) appendItem(name string, item *origin) {
	if o.field(name) == nil {
		o.set(name, &origin{line: item.line})
	}
	o.fields[name].items = append(o.fields[name].items, item)
}

func (o *origin) inherit(name string, from *origin) {
	if o != nil && o.field(name) == nil {
		o.set(name, from)
	}
}

// linkInheritedPolicies lets a problem with a policy point to the outer block that set it.
func (o *origin) linkInheritedPolicies() {
	for _, group := range o.field("TaskGroups").list() {
		group.inherit("Update", o.field("Update"))
		group.inherit("Migrate", o.field("Migrate"))
		group.inherit("ReschedulePolicy", o.field("Reschedule"))
		for _, task := range group.field("Tasks").list() {
			task.inherit("RestartPolicy", group.field("RestartPolicy"))
		}
	}
}

// place is a position in a job that is being checked.
type place struct {
	path   string
	origin *origin
	// line is that of the nearest enclosing value that the file gave.
	line int
}

func (p place) enter(child *origin) place {
	p.origin = child
	if child != nil {
		p.line = child.line
	}
	return p
}

func (p place) field(name string) place { return p.enter(p.origin.field(name)) }

func (p place) item(i int) place {
	if items := p.origin.list(); i < len(items) {
		return p.enter(items[i])
	}
	return p.enter(nil)
}

func (p place) named(kind, name string) place {
	if p.path != "" {
		p.path += ", "
	}
	p.path += fmt.Sprintf("%s %.*q", kind, MaxNameLength, name)
	return p
}
