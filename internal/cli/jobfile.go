package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"holdfast/internal/jobspec"
)

const jobFileHelp = "FILE is HCL or JSON, told apart by its content; - reads stdin. Variables are also read from\n" +
	"NOMAD_VAR_name in the environment."

func jobFileFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.StringSliceFlag{Name: "var", KeepSpace: true, Usage: "Set a variable, as `NAME=VALUE`; may be repeated"},
		&cli.StringSliceFlag{Name: "var-file", KeepSpace: true, Usage: "Read variables from `PATH`; may be repeated"},
	)
}

// jobSource is a parsed job file, with the text that it came from.
type jobSource struct {
	*jobspec.File
	submission *api.JobSubmission
}

// parseJobFile reads the job that the first argument names.
func (in *invocation) parseJobFile() (*jobspec.File, error) {
	source, err := in.parseJobSource()
	return source.File, err
}

func (in *invocation) parseJobSource() (jobSource, error) {
	name := in.args[0]
	var text []byte
	var err error
	if name == "-" {
		name = "<stdin>"
		text, err = io.ReadAll(io.LimitReader(in.stdin, jobspec.MaxFileSize+1))
	} else {
		text, err = jobspec.ReadFile(name)
	}
	if err != nil {
		return jobSource{}, fmt.Errorf("cannot read the job file: %w", err)
	}
	inputs := in.jobInputs()
	file, err := jobspec.Parse(name, text, inputs.Options)
	if err != nil {
		return jobSource{}, badJobFile(err)
	}
	return jobSource{file, inputs.Submission(file)}, nil
}

func (in *invocation) jobInputs() *jobspec.Inputs {
	return jobspec.NewInputs(jobspec.Options{
		Vars:     in.flags.StringSlice("var"),
		VarFiles: in.flags.StringSlice("var-file"),
		Env:      slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "NOMAD_VAR_") }),
	})
}

// badJobFile introduces the faults of a job file, each of which has a line of its own.
func badJobFile(faults error) error {
	switch {
	case faults == nil:
		return nil
	case strings.Contains(faults.Error(), "\n"):
		return fmt.Errorf("cannot use the job file:\n%w", faults)
	default:
		return fmt.Errorf("cannot use the job file: %w", faults)
	}
}

// parseJobFileInNamespace reads a job that is meant for the agent.
func (in *invocation) parseJobFileInNamespace() (*jobspec.File, error) {
	file, err := in.parseJobFile()
	if err != nil {
		return nil, err
	}
	return file, in.applyNamespace(file.Job)
}

// checkAndConnect prints a job file's warnings, and connects unless the file has faults.
func (in *invocation) checkAndConnect(file *jobspec.File) (jobspec.Problems, error) {
	problems := file.Check()
	in.warn(problems.Warnings()...)
	return problems, cmp.Or(badJobFile(problems.Err()), in.connect())
}

func jobOfFile(file *jobspec.File) object {
	return object{kind: kindJob, id: jobID(file.Job), namespace: cmp.Or(valueOf(file.Job.Namespace), api.DefaultNamespace)}
}

func jobID(job *api.Job) string { return cmp.Or(valueOf(job.ID), valueOf(job.Name)) }

// applyNamespace puts a job in the namespace of -namespace, unless its file names one, as Nomad does.
func (in *invocation) applyNamespace(job *api.Job) error {
	asked, own := in.flags.String("namespace"), valueOf(job.Namespace)
	switch {
	case asked == "", asked == own:
	case own == "" && asked == api.AllNamespacesNamespace:
		return in.misuse("a job cannot run in namespace *")
	case own == "":
		job.Namespace = &asked
	case asked != api.AllNamespacesNamespace:
		in.warn(fmt.Sprintf("the job file names namespace %q, so %q is not used", own, asked))
	}
	return nil
}

// newWarnings splits the agent's warnings, and drops those that were found here too. The two sides
// give the same message after different prefixes.
func newWarnings(fromAgent string, local jobspec.Problems) []string {
	var warnings []string
	for line := range strings.Lines(fromAgent) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "* ")
		repeated := slices.ContainsFunc(local, func(p jobspec.Problem) bool { return strings.HasSuffix(line, p.Message) })
		if line != "" && !repeated && !warningCount.MatchString(line) {
			warnings = append(warnings, line)
		}
	}
	return warnings
}

// warningCount is the line that opens a list of warnings in Nomad's format.
var warningCount = regexp.MustCompile(`^\d+ warnings?:$`)
