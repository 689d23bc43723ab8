package jobspec

import (
	"bytes"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// eval returns the value of an expression, or records why it has none.
func (d *decoder) eval(expr hclsyntax.Expression, scope *hcl.EvalContext) (cty.Value, bool) {
	if d.overLimit {
		return cty.NilVal, false
	}
	if !d.prepared[expr] {
		d.prepared[expr] = true
		d.leaveForRunTime(expr, scope)
		d.meter(expr)
	}
	d.evaluating = expr.Range()
	value, diags := expr.Value(scope)
	if !d.accept(diags) || !d.spend(expr.Range(), callCost) {
		return cty.NilVal, false
	}
	if d.size += d.weigh(expr.Range(), value).size; d.size > MaxExpandedSize {
		d.exceedSize(expr.Range())
	}
	if d.overLimit {
		return cty.NilVal, false
	}
	if !value.IsWhollyKnown() {
		d.fail(expr.Range(), "this expression has no definite value; simplify it")
		return cty.NilVal, false
	}
	return value, true
}

// leaveForRunTime makes each reference to something that the file does not define, such as
// ${attr.kernel.name}, evaluate to its own text. The reference is renamed to that text, which no
// identifier can collide with.
func (d *decoder) leaveForRunTime(expr hclsyntax.Expression, scope *hcl.EvalContext) {
	undefined := map[hcl.Range]bool{}
	for _, reference := range expr.Variables() {
		if scope != nil && !defines(scope, reference.RootName()) {
			undefined[reference.SourceRange()] = true
		}
	}
	if len(undefined) == 0 {
		return
	}
	visit(expr, func(node hclsyntax.Node) {
		switch e := node.(type) {
		case *hclsyntax.ObjectConsKeyExpr:
			// An unquoted key with dots is a fault that HCL explains.
			if key, ok := e.Wrapped.(*hclsyntax.ScopeTraversalExpr); ok {
				delete(undefined, key.Traversal.SourceRange())
			}
		case *hclsyntax.FunctionCallExpr:
			// The second argument of convert is a type, whose keywords look like references.
			if e.Name == "convert" && len(e.Args) == 2 {
				for _, keyword := range e.Args[1].Variables() {
					delete(undefined, keyword.SourceRange())
				}
			}
		case *hclsyntax.ScopeTraversalExpr:
			if at := e.Traversal.SourceRange(); undefined[at] {
				text := d.interpolationText(at)
				d.root.Variables[text] = cty.StringVal(text)
				e.Traversal = hcl.Traversal{hcl.TraverseRoot{Name: text, SrcRange: at}}
			}
		}
	})
}

// interpolationText returns a reference as ${…}, with any spaces that the file has inside the braces.
func (d *decoder) interpolationText(at hcl.Range) string {
	before := bytes.TrimRight(d.src[:at.Start.Byte], " ")
	after := bytes.TrimLeft(d.src[at.End.Byte:], " ")
	inner := at.SliceBytes(d.src)
	if bytes.HasSuffix(before, []byte("${")) && bytes.HasPrefix(after, []byte("}")) {
		inner = d.src[len(before) : len(d.src)-len(after)]
	}
	return "${" + string(inner) + "}"
}

func defines(scope *hcl.EvalContext, name string) bool {
	for ; scope != nil; scope = scope.Parent() {
		if _, ok := scope.Variables[name]; ok {
			return true
		}
	}
	return false
}

func visit(root hclsyntax.Node, f func(hclsyntax.Node)) {
	_ = hclsyntax.VisitAll(root, func(node hclsyntax.Node) hcl.Diagnostics {
		f(node)
		return nil
	})
}
