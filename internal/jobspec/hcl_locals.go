package jobspec

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// local is a local value. Locals may refer to each other in any order.
type local struct {
	attr                 *hclsyntax.Attribute
	value                cty.Value
	started, done, valid bool
}

// defineLocals evaluates every local value, as local.NAME.
func (d *decoder) defineLocals(blocks []*hclsyntax.Block) {
	byName := map[string]*local{}
	var inOrder []*local
	for _, syntax := range blocks {
		b := newBlock(syntax, nil)
		d.hasLabels(b, 0)
		for _, attr := range d.plainAttributes(b) {
			if earlier := byName[attr.Name]; earlier != nil {
				d.fail(attr.NameRange, "local %q is already defined on line %d; keep one", attr.Name, earlier.attr.NameRange.Start.Line)
				continue
			}
			byName[attr.Name] = &local{attr: attr}
			inOrder = append(inOrder, byName[attr.Name])
		}
	}
	values := map[string]cty.Value{}
	for _, l := range inOrder {
		if d.evalLocal(l, byName) {
			values[l.attr.Name] = l.value
		}
	}
	d.root.Variables["local"] = cty.ObjectVal(values)
}

// evalLocal evaluates l after the locals that it names, and reports whether it has a value.
func (d *decoder) evalLocal(l *local, byName map[string]*local) bool {
	if l.started {
		if !l.done {
			d.fail(l.attr.NameRange, "local %q depends on itself; break the cycle", l.attr.Name)
		}
		return l.valid
	}
	l.started = true
	defer func() { l.done = true }()

	needed := map[string]cty.Value{}
	for _, reference := range l.attr.Expr.Variables() {
		if reference.RootName() != "local" {
			continue
		}
		name := firstStep(reference)
		if name == "" {
			d.fail(reference.SourceRange(), "a local must name the other locals that it uses; write local.NAME")
			return false
		}
		if other := byName[name]; other != nil {
			if !d.evalLocal(other, byName) {
				return false
			}
			needed[name] = other.value
		}
	}
	scope := d.root.NewChild()
	scope.Variables = map[string]cty.Value{"local": cty.ObjectVal(needed)}
	l.value, l.valid = d.eval(l.attr.Expr, scope)
	return l.valid
}

// firstStep returns the name in root.name or root["name"], if the reference has one.
func firstStep(reference hcl.Traversal) string {
	if len(reference) < 2 {
		return ""
	}
	switch step := reference[1].(type) {
	case hcl.TraverseAttr:
		return step.Name
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String {
			return step.Key.AsString()
		}
	}
	return ""
}
