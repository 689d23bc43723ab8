package jobspec

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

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
	opts := in.Options
	opts.shared = true
	file, err := Parse(filename, src, opts)
	if err == nil {
		maps.Copy(in.taken, file.declared)
		return file, nil
	}
	// Using a variable without declaring it is the likely cause, and HCL's words for that give no remedy.
	opts.mentioned = slices.DeleteFunc(in.given(), func(name string) bool { return !bytes.Contains(src, []byte("var."+name)) })
	if len(opts.mentioned) == 0 {
		return nil, err
	}
	return Parse(filename, src, opts)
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

func isJSON(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

// Submission is the source of a job file, with the inputs that it takes, as the API keeps it.
func (in *Inputs) Submission(file *File) *api.JobSubmission {
	text, declared := file.text, file.declared
	if declared == nil {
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
		content, names := readVariableFile(path)
		if slices.ContainsFunc(names, func(name string) bool { return declared[name] }) {
			submission.Variables += string(content)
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
