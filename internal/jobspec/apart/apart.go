// Package apart evaluates a job file that was sent to the agent in a process of its own. HCL is a
// programming language, and a hole in jobspec's limits must not cost the agent its life or its memory.
package apart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/jobspec"
	"holdfast/internal/rlimit"
)

// Argument has the agent's program call Serve.
const Argument = "__parse"

const (
	maxBytes = 512 << 20
	maxCPU   = 10 * time.Second
)

// Fault is what is wrong with the job file, as opposed to this machine.
type Fault string

func (f Fault) Error() string { return string(f) }

type answer struct {
	Job   json.RawMessage `json:",omitempty"`
	Fault Fault           `json:",omitempty"`
}

// turn lets one file be evaluated at a time.
var turn = make(chan struct{}, 1)

// Parse returns the job in a file, as JSON, if it can be run.
func Parse(ctx context.Context, request api.JobsParseRequest) (json.RawMessage, error) {
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	input, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, "/proc/self/exe", Argument)
	child.Args[0], child.Stdin, child.Env = os.Args[0], bytes.NewReader(input), []string{"GOMAXPROCS=1"}
	output, err := child.Output()
	var parsed answer
	if ended, ok := errors.AsType[*exec.ExitError](err); ok && ctx.Err() == nil {
		cause, _, _ := bytes.Cut(ended.Stderr, []byte("\n"))
		return nil, Fault(fmt.Sprintf("cannot evaluate the job file within %v and %d MiB (%v %.200s); simplify its expressions", maxCPU, maxBytes>>20, err, cause))
	} else if err == nil {
		err = json.Unmarshal(output, &parsed)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot run the process that reads job files: %w", err)
	} else if parsed.Fault != "" {
		return nil, parsed.Fault
	}
	return parsed.Job, nil
}

// Serve answers one Parse on the standard streams, and exits.
func Serve() {
	var request api.JobsParseRequest
	if err := errors.Join(rlimit.Confine(maxBytes, maxCPU), json.NewDecoder(os.Stdin).Decode(&request)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	job, err := parse(request)
	parsed := answer{Job: job}
	if err != nil {
		parsed.Fault = Fault(err.Error())
	}
	if json.NewEncoder(os.Stdout).Encode(parsed) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func parse(request api.JobsParseRequest) (json.RawMessage, error) {
	file, err := jobspec.ParseRemote([]byte(request.JobHCL), []byte(request.Variables))
	if err != nil {
		return nil, err
	}
	// What has no place in the JSON could not be reported when that is submitted.
	if err := file.Check().Err(); err != nil {
		return nil, err
	}
	if request.Canonicalize {
		file.Job.Canonicalize()
	}
	return json.Marshal(file.Job)
}
