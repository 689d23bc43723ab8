package jobspec

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
)

// ReadFile reads as much of a job file as Parse needs to take it or to refuse it.
func ReadFile(path string) ([]byte, error) { return readUpToLimit(path) }

// Inputs are Options that several job files may share.
type Inputs struct {
	Options
	// taken holds the variables that one of the parsed files has declared.
	taken map[string]bool
}

// NewInputs returns inputs that no file has used yet.
func NewInputs(options Options) *Inputs { return &Inputs{Options: options, taken: map[string]bool{}} }

// Parse is the package's Parse, except that a file need not declare every variable that is given.
func (in *Inputs) Parse(filename string, src []byte) (*File, error) {
	if i := slices.IndexFunc(in.VarFiles, isStream); i >= 0 {
		return nil, fmt.Errorf("%s: a variable file is read for each job, so it cannot be a pipe; use a plain file, or NOMAD_VAR_name", in.VarFiles[i])
	}
	text, err := cleanText(filename, src)
	if err != nil {
		return nil, err
	}
	declared, mentioned, isHCL := variablesOf(text)
	if !isHCL {
		return Parse(filename, text, Options{}) // JSON has no variables, and a fault of syntax needs none
	}
	maps.Copy(in.taken, declared)
	for _, name := range in.given() {
		// One that the file uses without declaring it stays an error.
		if !declared[name] && !mentioned[name] && hclsyntax.ValidIdentifier(name) {
			text = fmt.Appendf(text, "variable %q {}\n", name)
		}
	}
	return Parse(filename, text, in.Options)
}

// Unused lists the variables that were given, and that none of the parsed files declares.
func (in *Inputs) Unused() []string {
	return slices.DeleteFunc(in.given(), func(name string) bool { return in.taken[name] })
}

// given lists the variables of Vars and VarFiles. Parse reports what is wrong with those.
func (in *Inputs) given() []string {
	var names []string
	for _, pair := range in.Vars {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	for _, path := range in.VarFiles {
		_, inFile := readVariableFile(path)
		names = append(names, inFile...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isStream reports whether a second reading would find the file empty, or wait for ever.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

func readVariableFile(path string) (text []byte, names []string) {
	if isStream(path) {
		return nil, nil
	}
	text, err := readUpToLimit(path)
	if err == nil {
		text, err = cleanText(path, text)
	}
	if err != nil {
		return nil, nil
	}
	if body := new(decoder).parseVariableFile(path, text); body != nil {
		attributes, _ := body.JustAttributes()
		names = slices.Collect(maps.Keys(attributes))
	}
	return text, names
}

func variablesOf(text []byte) (declared, mentioned map[string]bool, isHCL bool) {
	if isJSON(text) {
		return nil, nil, false
	}
	body := new(decoder).parseBody("", text)
	if body == nil {
		return nil, nil, false
	}
	declared, mentioned = map[string]bool{}, map[string]bool{}
	for _, b := range body.Blocks {
		if b.Type == "variable" && len(b.Labels) == 1 {
			declared[b.Labels[0]] = true
		} else if b.Type == "variables" {
			for name := range b.Body.Attributes {
				declared[name] = true
			}
		}
	}
	tokens, _ := hclsyntax.LexConfig(text, "", hcl.InitialPos) // it has just been parsed
	for i := 2; i < len(tokens); i++ {
		if string(tokens[i-2].Bytes) == "var" && tokens[i-1].Type == hclsyntax.TokenDot {
			mentioned[string(tokens[i].Bytes)] = true
		}
	}
	return declared, mentioned, true
}

func isJSON(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

// Submission is the source of a job file that has parsed, with the inputs that it takes, as the API keeps it.
func (in *Inputs) Submission(src []byte) *api.JobSubmission {
	text, _ := cleanText("", src) // it has parsed
	declared, _, isHCL := variablesOf(text)
	if !isHCL {
		return &api.JobSubmission{Source: string(text), Format: "json"}
	}
	submission := &api.JobSubmission{Source: string(text), Format: "hcl2", VariableFlags: map[string]string{}}
	for _, pair := range in.Env {
		key, value, _ := strings.Cut(pair, "=")
		if name, ok := strings.CutPrefix(key, variableEnvPrefix); ok && declared[name] {
			submission.VariableFlags[name] = value
		}
	}
	for _, path := range in.VarFiles {
		file, names := readVariableFile(path)
		if slices.ContainsFunc(names, func(name string) bool { return declared[name] }) {
			submission.Variables += string(file)
		}
		for _, name := range names { // a file outranks the environment
			delete(submission.VariableFlags, name)
		}
	}
	for _, pair := range in.Vars {
		if name, value, _ := strings.Cut(pair, "="); declared[name] {
			submission.VariableFlags[name] = value
		}
	}
	return submission
}
