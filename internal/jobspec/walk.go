package jobspec

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// A fieldVisitor is given a field's name with its struct's, as in "Task.Leader". It returns false
// to skip what is inside the field.
type fieldVisitor func(name string, value reflect.Value, at place) bool

// walkFields visits every struct field under v.
func walkFields(v reflect.Value, at place, visit fieldVisitor) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			walkFields(v.Elem(), placeOf(v.Interface(), at), visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			walkFields(v.Index(i), at.item(i), visit)
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			walkFields(v.MapIndex(key), at.field(key.String()), visit)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if at := at.field(field.Name); field.IsExported() && visit(v.Type().Name()+"."+field.Name, value, at) {
				walkFields(value, at, visit)
			}
		}
	}
}

// placeOf adds the name of a job, group or task to the place where it stands.
func placeOf(part any, at place) place {
	switch p := part.(type) {
	case *api.Job:
		return at.named("job", deref(p.ID))
	case *api.TaskGroup:
		return at.named("group", deref(p.Name))
	case *api.Task:
		return at.named("task", p.Name)
	}
	return at
}
