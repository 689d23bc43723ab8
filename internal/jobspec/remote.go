package jobspec

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/sys/unix"
)

const remoteJob, remoteVariables = "JobHCL", "Variables"

// diskFunctions look at the machine that evaluates them.
var diskFunctions = []string{"abspath", "file", "filebase64", "fileexists", "fileset", "pathexpand"}

// ParseRemote is Parse for a job file, and the text of a variable file, that someone else has sent.
// It refuses the functions that would read this machine's disk.
func ParseRemote(src, variables []byte) (*File, error) {
	src, err := cleanText(remoteJob, src)
	if err != nil {
		return nil, err
	}
	// Every call is a name and a bracket, also in a part that is evaluated only sometimes.
	tokens, _ := hclsyntax.LexConfig(src, remoteJob, hcl.InitialPos) // Parse reports the faults
	tokens = slices.DeleteFunc(tokens, func(t hclsyntax.Token) bool {
		return t.Type == hclsyntax.TokenNewline || t.Type == hclsyntax.TokenComment
	})
	for i, token := range tokens[:len(tokens)-1] { // the last is the end of the file
		if token.Type == hclsyntax.TokenIdent && tokens[i+1].Type == hclsyntax.TokenOParen && slices.Contains(diskFunctions, string(token.Bytes)) {
			return nil, errorAt(remoteJob, token.Range.Start.Line,
				"cannot call %s: it would read the agent's disk; pass the value as a variable", token.Bytes)
		}
	}
	if len(variables) == 0 {
		return Parse(remoteJob, src, Options{})
	}
	fd, err := unix.MemfdCreate(remoteVariables, unix.MFD_CLOEXEC) // variables may be secret
	if err != nil {
		return nil, fmt.Errorf("cannot hold the variables: %w", err)
	}
	path := fmt.Sprintf("/proc/self/fd/%d", fd)
	held := os.NewFile(uintptr(fd), path)
	defer held.Close()
	if _, err := held.Write(variables); err != nil {
		return nil, fmt.Errorf("cannot hold the variables: %w", err)
	}
	file, err := Parse(remoteJob, src, Options{VarFiles: []string{path}})
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), path, remoteVariables))
	}
	return file, nil
}
