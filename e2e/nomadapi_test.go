package e2e

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/model"
)

// insideVariable is set for the copy of this program that runs on a node, where the socket is.
const insideVariable = "HOLDFAST_E2E_INSIDE"

func TestNomadsGoClientWorksUnchanged(t *testing.T) {
	if os.Getenv(insideVariable) != "" {
		useGoClient(t)
		return
	}
	n := newNode(t)
	self, err := os.Executable()
	must(t, err)
	must(t, n.CopyIn(t.Context(), self, "/root/e2e.test"))
	output := n.must("env", insideVariable+"=1", "HOLDFAST_DEB="+guestPackage, "NOMAD_ADDR=unix://"+apiSocket,
		"/root/e2e.test", "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
	n.expectContains("the run on the node", output, "--- PASS: "+t.Name()+"/files")
}

// goClient is Nomad's client in a test that runs on the node. Its node is only good for expectations.
type goClient struct {
	*api.Client
	*node
}

func useGoClient(t *testing.T) {
	client, err := api.NewClient(api.DefaultConfig())
	must(t, err)
	for name, story := range map[string]func(goClient){
		"lists": goClient.lists, "sources": goClient.sources, "blocking": goClient.blocking, "files": goClient.files, "other routes": goClient.otherRoutes,
	} {
		t.Run(name, func(t *testing.T) { story(goClient{client, &node{t: t}}) })
	}
}

func (c goClient) register(j job, source *api.JobSubmission) *api.JobRegisterResponse {
	c.t.Helper()
	parsed, err := c.Jobs().ParseHCL(j.hcl(), false)
	must(c.t, err)
	answer, _, err := c.Jobs().RegisterOpts(parsed, &api.RegisterOptions{Submission: source}, nil)
	must(c.t, err)
	return answer
}

// finishBatch runs a script as a job, and returns its allocation once the job has ended.
func (c goClient) finishBatch(id, script string) *api.Allocation {
	c.t.Helper()
	eval := c.register(job{ID: id, Type: "batch", Command: shell(script), InGroup: noRetry}, nil).EvalID
	c.eventually("the end of "+id, func() bool {
		info, _, err := c.Jobs().Info(id, nil)
		return err == nil && *info.Status == "dead"
	})
	stubs, _, err := c.Evaluations().Allocations(eval, nil)
	must(c.t, err)
	alloc, _, err := c.Allocations().Info(stubs[0].ID, nil)
	must(c.t, err)
	expectEqual(c.node, "the status of "+id, alloc.ClientStatus, "complete")
	return alloc
}

func (c goClient) expectError(what string, err error, parts ...string) {
	c.t.Helper()
	if err == nil {
		c.t.Errorf("%s gave no error", what)
	} else {
		c.expectContains("the error of "+what, err.Error(), parts...)
	}
}

func parent(id string) job { return job{ID: id, Type: "batch", InJob: "parameterized {}"} }

func (c goClient) lists() {
	for _, id := range []string{"list-d", "list-b", "list-a", "list-c", "list-e"} {
		c.register(parent(id), nil)
	}
	var pages []string
	for options := (&api.QueryOptions{Prefix: "list-", PerPage: 2, Filter: `ID != "list-b"`}); ; {
		jobs, meta, err := c.Jobs().List(options)
		must(c.t, err)
		var ids string
		for _, job := range jobs {
			ids += strings.TrimPrefix(job.ID, "list-")
		}
		if pages, options.NextToken = append(pages, ids), meta.NextToken; meta.NextToken == "" {
			break
		}
		_, _, err = c.Jobs().Deregister("list-d", true, nil) // the first of the next page
		must(c.t, err)
	}
	expectEqual(c.node, "the pages", pages, []string{"ac", "e"})
	for _, filter := range []string{"Nonesuch == 1", "ID ==", strings.Repeat("(", 40) + `ID == "a"` + strings.Repeat(")", 40)} {
		_, _, err := c.Jobs().List(&api.QueryOptions{Filter: filter})
		c.expectError("the filter "+filter, err, "400", "the filter")
	}
	_, _, err := c.Jobs().Allocations("list-a", false, &api.QueryOptions{Filter: `ID == "a"`})
	c.expectError("a filter where there is none", err, "400", "takes no filter")
	nodes, _, err := c.Nodes().List(&api.QueryOptions{Filter: `Status != "ready"`})
	must(c.t, err)
	expectEqual(c.node, "the nodes that are not ready", len(nodes), 0)
	found, _, err := c.Search().PrefixSearch("list-", "jobs", nil)
	must(c.t, err)
	expectEqual(c.node, "the search", found.Matches["jobs"], []string{"list-a", "list-b", "list-c", "list-e"})
}

func (c goClient) sources() {
	first := &api.JobSubmission{Source: "the first", Format: "hcl2", VariableFlags: map[string]string{"key": "value"}}
	c.register(parent("kept"), first)
	changed := parent("kept")
	changed.Count = 2
	warnings := c.register(changed, &api.JobSubmission{Source: strings.Repeat("#", model.MaxSourceBytes), Format: "hcl2"}).Warnings
	c.expectContains("the warnings", warnings, "their text is not kept")
	kept, _, err := c.Jobs().Submission("kept", 0, nil)
	must(c.t, err)
	expectEqual(c.node, "the source", kept, first)
	_, _, err = c.Jobs().Submission("kept", 1, nil)
	c.expectError("a source that was too large", err, "404", "job source not found")

	readOnly := exec.CommandContext(c.t.Context(), "setpriv", "--reuid=nobody", "--regid=holdfast-read", "--clear-groups",
		"curl", "--silent", "--unix-socket", apiSocket, "http://holdfast/v1/job/kept/submission?version=0")
	refusal, err := readOnly.Output()
	must(c.t, err)
	c.expectContains("the source for a read-only caller", string(refusal), "Permission denied")

	parsed, err := c.Jobs().ParseHCLOpts(&api.JobsParseRequest{
		JobHCL: "variable \"n\" {}\n" + job{ID: "x", InJob: "meta {\nn = var.n\n}"}.hcl(), Variables: `n = "seven"`, Canonicalize: true,
	})
	must(c.t, err)
	expectEqual(c.node, "the parsed job", []any{parsed.Meta["n"], *parsed.Priority}, []any{"seven", 50})
	_, err = c.Jobs().ParseHCL(job{ID: "x", InJob: "meta {\nn = file(\"/etc/hostname\")\n}"}.hcl(), false)
	c.expectError("reading the agent's disk", err, "400", "cannot call file")
}

func (c goClient) blocking() {
	c.finishBatch("watched", "true")
	_, before, err := c.Jobs().Allocations("watched", false, nil)
	must(c.t, err)
	type answer struct {
		allocs int
		index  uint64
	}
	ask := func(index uint64) <-chan answer {
		answers := make(chan answer, 1)
		go func() {
			defer close(answers)
			if allocs, meta, err := c.Jobs().Allocations("watched", false, &api.QueryOptions{WaitIndex: index, WaitTime: patience}); err == nil {
				answers <- answer{len(allocs), meta.LastIndex}
			}
		}()
		return answers
	}
	answers := ask(before.LastIndex)
	c.finishBatch("unrelated", "true")
	stop, _, err := c.Jobs().Deregister("watched", false, nil)
	must(c.t, err)
	eval, _, err := c.Evaluations().Info(stop, nil)
	must(c.t, err)
	last := <-answers
	if last.index < eval.CreateIndex {
		c.t.Errorf("the query returned at index %d, before its job changed at %d", last.index, eval.CreateIndex)
	}
	// A removal leaves no record that has a later index.
	c.eventually("the allocation's removal to end a query", func() bool {
		must(c.t, c.System().GarbageCollect())
		next := <-ask(last.index)
		if next.index < last.index {
			c.t.Fatalf("the index went back from %d to %d", last.index, next.index)
		}
		last = next
		return last.allocs == 0
	})
}

func (c goClient) files() {
	must(c.t, os.WriteFile("/root/private", []byte("private"), 0o600))
	alloc := c.finishBatch("files", `set -e
printf 0123456789 >local/digits; echo private >secrets/key; mkfifo local/fifo
ln -s digits local/near; ln -s /root/private local/far; ln -s ../secrets/key local/key
rm ../alloc/logs/main.stdout.0; ln -s /root/private ../alloc/logs/main.stdout.0
rm ../alloc/logs/main.stderr.0; mkfifo ../alloc/logs/main.stderr.0`)
	files := c.AllocFS()
	read := func(body io.ReadCloser, err error) string {
		must(c.t, err)
		defer body.Close()
		data, err := io.ReadAll(body)
		must(c.t, err)
		return string(data)
	}
	expectEqual(c.node, "a file through a link", read(files.Cat(alloc, "/main/local/near", nil)), "0123456789")
	expectEqual(c.node, "a part of it", read(files.ReadAt(alloc, "main/local/digits", 2, 3, nil)), "234")
	entries, _, err := files.List(alloc, "main/local", nil)
	must(c.t, err)
	expectEqual(c.node, "the listing", []any{len(entries), entries[0].Name, entries[0].Size, entries[1].FileMode[:1]}, []any{5, "digits", int64(10), "L"})
	for path, status := range map[string]string{
		"../../state.db": "403", "main/local/far": "403", "main/secrets/key": "403", "main/local/key": "403", "main/local/fifo": "400", "main": "400", "none": "404",
	} {
		for _, route := range []string{"cat", "readat", "stream"} {
			_, err := c.Raw().Response("/v1/client/fs/"+route+"/"+alloc.ID+"?path="+url.QueryEscape(path), nil) //nolint:bodyclose // it fails
			c.expectError(route+" of "+path, err, "response code: "+status)
		}
	}
	for _, stream := range []string{"stdout", "stderr"} {
		_, errs := files.Logs(alloc, false, mainTask, stream, "start", 0, nil, nil)
		c.expectError("a replaced "+stream, <-errs, "not a regular file")
	}

	digits := filepath.Join(allocDir(alloc.ID), "main/local/digits")
	frames, _ := files.Stream(alloc, "main/local/digits", "end", 2, nil, nil)
	next := func() string {
		frame := <-frames
		return string(frame.Data) + frame.FileEvent
	}
	story := []string{next()}
	must(c.t, os.WriteFile(digits, []byte("new"), 0o644))
	story = append(story, next(), next())
	must(c.t, os.Remove(digits))
	expectEqual(c.node, "the stream", append(story, next()), []string{"89", "file truncated", "new", "file deleted"})

	tail, err := exec.CommandContext(c.t.Context(), "sh", "-ec", `printf 'a\nb\nc\n' >"$0"; holdfast alloc fs -n 2 "$1" main/local/digits; holdfast alloc fs -H -job files main/local`, digits, alloc.ID).Output()
	must(c.t, err)
	if lines := strings.Split(string(tail), "\n"); !slices.Equal(lines[:2], []string{"b", "c"}) || strings.Fields(lines[3])[1] != "6" {
		c.t.Errorf("holdfast alloc fs printed:\n%s", tail)
	}
}

func (c goClient) otherRoutes() {
	c.register(parent("routes"), nil)
	_, _, err := c.Jobs().Services("routes", nil)
	c.expectError("a route that is not served", err, "404", "holdfast does not serve "+http.MethodGet+" /v1/job/routes/services")
	_, _, err = c.Jobs().ForceEvaluate("routes", nil)
	c.expectError("a write that is not served", err, "404", "holdfast does not serve")
	_, _, err = c.Jobs().Info("routes/gone", nil)
	c.expectError("a missing job with a slash", err, "404", "job not found")
	regions, err := c.Regions().List()
	must(c.t, err)
	expectEqual(c.node, "the regions", regions, []string{"global"})
	stats, err := c.Nodes().Stats("", nil)
	must(c.t, err)
	if stats.Memory.Used == 0 || stats.Memory.Used > stats.Memory.Total || len(stats.CPU) == 0 || stats.AllocDirStats.Size == 0 || stats.Uptime == 0 {
		c.t.Errorf("implausible figures: %+v", stats)
	}
}
