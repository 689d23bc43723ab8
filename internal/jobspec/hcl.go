package jobspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"github.com/zclconf/go-cty/cty"
)

// decoder turns the syntax of one HCL file into a job, and collects the faults on the way.
type decoder struct {
	filename string
	src      []byte
	// root holds the functions, var, local, and the references left for run time.
	root     *hcl.EvalContext
	problems Problems

	blocks, iterations, size int
	// overLimit ends all further work.
	overLimit bool
}

func parseHCL(filename string, src []byte, opts Options) (*File, error) {
	d := &decoder{
		filename: filename,
		src:      src,
		root:     &hcl.EvalContext{Functions: functions(), Variables: map[string]cty.Value{}},
	}
	file := &File{Job: &api.Job{}, name: filename}
	var top topLevel
	// A fault in one step would show up again, less clearly, in the next.
	for _, step := range []func(){
		func() { top = d.splitTopLevel(d.parseBody(filename, src)) },
		func() { d.defineVariables(top.variables, opts) },
		func() { d.defineLocals(top.locals) },
		func() { file.origin = d.decodeBlock(newBlock(top.job, d.root), file.Job) },
	} {
		step()
		slices.SortStableFunc(d.problems, func(a, b Problem) int {
			return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
		})
		if err := d.problems.distinct().Err(); err != nil {
			return nil, err
		}
	}
	return file, nil
}

// parseBody returns nil if the text is not valid HCL.
func (d *decoder) parseBody(filename string, src []byte) *hclsyntax.Body {
	if !d.withinNestingLimits(filename, src) {
		return nil
	}
	file, diags := hclsyntax.ParseConfig(src, filename, hcl.InitialPos)
	body, ok := file.Body.(*hclsyntax.Body)
	if !d.accept(diags) || !ok {
		return nil
	}
	d.meterLoops(body)
	return body
}

// withinNestingLimits looks at the tokens alone, because the parser recurses without a bound.
func (d *decoder) withinNestingLimits(filename string, src []byte) bool {
	tokens, _ := hclsyntax.LexConfig(src, filename, hcl.InitialPos) // The parser reports the same faults.
	depth, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenTemplateControl:
			depth++
			operators++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash,
			hclsyntax.TokenPercent, hclsyntax.TokenQuestion, hclsyntax.TokenAnd, hclsyntax.TokenOr,
			hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			operators++
		}
		switch {
		case depth > MaxNesting:
			d.exceed(token.Range, "blocks and brackets are nested more than %d deep; flatten them", MaxNesting)
			return false
		case operators > MaxOperators:
			d.exceed(token.Range, "the file has more than %d operators; simplify its expressions", MaxOperators)
			return false
		}
	}
	return true
}

type topLevel struct {
	job               *hclsyntax.Block
	variables, locals []*hclsyntax.Block
}

func (d *decoder) splitTopLevel(body *hclsyntax.Body) (top topLevel) {
	if body == nil {
		return top
	}
	for _, attr := range attributesInOrder(body) {
		d.fail(attr.NameRange, "%q is set outside the job block; move it inside", attr.Name)
	}
	for _, b := range body.Blocks {
		switch {
		case b.Type == "job" && top.job != nil:
			d.fail(b.TypeRange, "a second job block; put each job in a file of its own")
		case b.Type == "job":
			top.job = b
		case b.Type == "variable" || b.Type == "variables":
			top.variables = append(top.variables, b)
		case b.Type == "locals":
			top.locals = append(top.locals, b)
		default:
			d.fail(b.TypeRange, "unknown block %q at the top of the file; %s", b.Type,
				suggest(b.Type, []string{"job", "variable", "variables", "locals"}, "only job, variable and locals belong here"))
		}
	}
	if top.job == nil && d.problems == nil {
		d.fail(hcl.Range{}, `the file has no job; write one as job "name" { … }`)
	}
	return top
}

func attributesInOrder(body *hclsyntax.Body) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.SrcRange.Start.Byte, b.SrcRange.Start.Byte)
	})
}

func (d *decoder) fail(at hcl.Range, format string, args ...any) {
	if !d.overLimit {
		d.problems = append(d.problems, Problem{
			File: cmp.Or(at.Filename, d.filename), Line: at.Start.Line, Message: fmt.Sprintf(format, args...),
		})
	}
}

func (d *decoder) exceed(at hcl.Range, format string, limit int) {
	d.fail(at, format, limit)
	d.overLimit = true
}

// accept records the errors among diags, and reports whether there were none.
func (d *decoder) accept(diags hcl.Diagnostics) bool {
	for _, diag := range diags {
		if diag.Severity == hcl.DiagError {
			d.fail(deref(diag.Subject), "%s: %s", diag.Summary, strings.Join(strings.Fields(diag.Detail), " "))
		}
	}
	return !diags.HasErrors()
}
