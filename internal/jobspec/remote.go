package jobspec

import (
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const remoteJob, remoteVariables = "JobHCL", "Variables"

// diskFunctions look at the machine that evaluates them.
var diskFunctions = []string{"abspath", "file", "filebase64", "fileexists", "fileset", "pathexpand"}

// ParseRemote is Parse for a job file, and the text of a variable file, that someone else has sent.
// It refuses the functions that would read this machine's disk.
func ParseRemote(src, variables []byte) (*File, error) {
	opts := Options{remote: true}
	if len(variables) > 0 {
		opts.VarFiles, opts.texts = []string{remoteVariables}, map[string][]byte{remoteVariables: variables}
	}
	return Parse(remoteJob, src, opts)
}

// refuseDiskFunctions goes by tokens: every call is a name and a bracket, also in a part that is
// evaluated only sometimes.
func (d *decoder) refuseDiskFunctions(tokens hclsyntax.Tokens) {
	var previous hclsyntax.Token
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenOParen && previous.Type == hclsyntax.TokenIdent && slices.Contains(diskFunctions, string(previous.Bytes)) {
			d.stop(previous.Range, "cannot call "+string(previous.Bytes)+": it would read the agent's disk; pass the value as a variable")
		}
		if token.Type != hclsyntax.TokenNewline && token.Type != hclsyntax.TokenComment {
			previous = token
		}
	}
}
