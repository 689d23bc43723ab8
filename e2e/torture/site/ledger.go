package site

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/promises"
	"holdfast/internal/wire"
)

// Console is a notes file that outlives a power cut: what a virtual machine writes there has left it.
const Console = "/dev/ttyS0"

// Ledger gives orders to a node, and tells a checker of them and of what the tasks note. It is safe for concurrent use.
// It looks too seldom to judge a deadline, so a stop has only to end.
type Ledger struct {
	Machine
	notesFile string
	began     time.Time

	mu      sync.Mutex
	checker promises.Checker
	orders  int
	notes   []Note
}

// NewLedger is for tasks that write their notes to that file.
func NewLedger(m Machine, notesFile string) *Ledger {
	l := &Ledger{Machine: m, notesFile: notesFile, began: time.Now()}
	l.Observe(promises.Began{Fault: promises.Starved})
	return l
}

// Observe passes facts to the checker.
func (l *Ledger) Observe(facts ...promises.Fact) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, fact := range facts {
		l.checker.Observe(time.Since(l.began), fact)
	}
}

// Notes returns all that the tasks have noted, of which the checker then knows.
func (l *Ledger) Notes(ctx context.Context) ([]Note, error) {
	var text string
	if l.notesFile == Console {
		text = l.Console()
	} else if result, err := l.Run(ctx, "cat", l.notesFile); err == nil {
		text = result.Stdout
	} else {
		return nil, err
	}
	notes := ParseNotes(text)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, note := range notes[min(len(notes), len(l.notes)):] {
		l.checker.Observe(time.Since(l.began), note.Fact())
		l.notes = append(l.notes, note)
	}
	return l.notes, nil
}

// Reply is the agent's answer to a request.
type Reply struct {
	Status int
	Body   string
}

// Request calls the API.
func (m Machine) Request(ctx context.Context, method, route, body string) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	result, err := m.Run(ctx, "curl", "-sS", "--unix-socket", Socket, "-w", "%{http_code}", "-X", method, "--data-raw", body, "http://holdfast"+route)
	if err != nil || result.Code != 0 {
		return Reply{}, errors.Join(err, fmt.Errorf("cannot %s %s: %s", method, route, result.Stderr))
	}
	cut := len(result.Stdout) - len("200")
	status, err := strconv.Atoi(result.Stdout[cut:])
	return Reply{status, result.Stdout[:cut]}, err
}

// Get reads a route of the API.
func Get[T any](ctx context.Context, m Machine, route string) (value T, err error) {
	reply, err := m.Request(ctx, http.MethodGet, route, "")
	if err != nil {
		return value, err
	} else if reply.Status != http.StatusOK {
		return value, fmt.Errorf("cannot get %s: %+v", route, reply)
	}
	return value, json.Unmarshal([]byte(reply.Body), &value)
}

// Order tells the checker of an order, has it given, and tells the checker the answer.
func (l *Ledger) Order(fact func(number int) promises.Fact, give func() promises.Answer) {
	l.mu.Lock()
	l.orders++
	number := l.orders
	l.mu.Unlock()
	l.Observe(fact(number))
	l.Observe(promises.Answered{Order: number, Answer: give()})
}

func (l *Ledger) request(ctx context.Context, fact func(int) promises.Fact, method, route, body string) (reply Reply, err error) {
	l.Order(fact, func() promises.Answer {
		switch reply, err = l.Request(ctx, method, route, body); {
		case err != nil:
			return promises.Lost
		case reply.Status == http.StatusOK:
			return promises.Acknowledged
		}
		return promises.Refused
	})
	return reply, err
}

// Body is the request that submits a job.
func (l *Ledger) Body(job Job) string {
	body, _ := json.Marshal(api.JobRegisterRequest{Job: job.Spec(l.notesFile)}) //nolint:errchkjson // plain data
	return string(body)
}

// Submit registers a job. An error means that no answer came.
func (l *Ledger) Submit(ctx context.Context, job Job) (Reply, error) {
	fact := func(number int) promises.Fact { return promises.Submitted{Order: number, Job: job.Promised()} }
	return l.request(ctx, fact, http.MethodPut, "/v1/jobs", l.Body(job))
}

// Stop stops a job. An error means that no answer came.
func (l *Ledger) Stop(ctx context.Context, id string) (Reply, error) {
	fact := func(number int) promises.Fact { return promises.Stopped{Order: number, Job: id} }
	return l.request(ctx, fact, http.MethodDelete, "/v1/job/"+id, "")
}

// Settle waits until what runs is what was ordered and what the agent shows, and returns every violation so far.
func (l *Ledger) Settle(ctx context.Context) error {
	return errors.Join(Await(ctx, func() error { return l.look(ctx) }), l.Violations())
}

const census = `for events in /sys/fs/cgroup/holdfast.slice/*.scope/cgroup.events; do
	if read -r line <"$events" && [ "$line" = "populated 1" ]; then echo "${events%/*}"; fi
done 2>/dev/null`

func (l *Ledger) look(ctx context.Context) error {
	before, err := l.Notes(ctx)
	if err != nil {
		return err
	}
	asked := time.Now()
	allocs, err := Get[[]wire.AllocationStub](ctx, l.Machine, "/v1/allocations")
	if err != nil {
		return err
	}
	populated, err := l.Sh(ctx, census)
	if err != nil {
		return err
	}
	if after, err := l.Notes(ctx); err != nil || len(after) > len(before) {
		return errors.Join(err, errors.New("tasks keep starting or ending"))
	}
	var live []string
	for dir := range strings.FieldsSeq(populated) {
		live = append(live, path.Base(dir))
	}
	l.Observe(promises.Census{Took: time.Since(asked), Live: live})
	var rest promises.Rest
	for _, claim := range Claims(allocs, time.Since(asked)) {
		if l.Observe(claim); claim.Running {
			rest.Running = append(rest.Running, claim.Run)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if unrest := l.checker.Unrest(rest); len(unrest) > 0 {
		return join(unrest)
	}
	l.checker.Observe(time.Since(l.began), rest)
	return nil
}

// Violations returns those found so far.
func (l *Ledger) Violations() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return join(l.checker.Violations())
}

func join(violations []promises.Violation) (err error) {
	for _, violation := range violations {
		err = errors.Join(err, errors.New(violation.String()))
	}
	return err
}
