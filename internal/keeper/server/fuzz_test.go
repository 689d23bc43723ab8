package server

import (
	"bytes"
	"io"
	"log"
	"net"
	"os"
	"testing"

	"holdfast/internal/cgroupfs"
	"holdfast/internal/keeper"
	"holdfast/internal/mailbox"
	"holdfast/internal/proc"
)

// disarm points a request away from every real process, cgroup and file, and has it fork nothing.
func disarm(request *keeper.Request) {
	const pastEveryPID = 1 << 23
	if request.Prepare != nil {
		request.Prepare.Spec.ID += "/"
	}
	if run := request.Adopt; run != nil {
		for _, process := range []*proc.Identity{&run.Main, &run.Signalled, &run.Pause} {
			process.PID = pastEveryPID
		}
		run.Cgroup = cgroupfs.Ref{Path: "/holdfast-absent/absent"}
		run.Stdout.Dir, run.Stderr.Dir, run.ExitFile, run.Journal = "", "", "", nil
	}
	request.Upgrade = ""
}

// FuzzRequests expects one reply to each request, and a record that can be read for each run.
func FuzzRequests(f *testing.F) {
	protocol, err := os.ReadFile("../testdata/protocol1.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(protocol)
	f.Add([]byte(`{"ID":1,"Hello":{}}{"ID":2,"Adopt":{"ID":"a","Released":true,"Stop":{"After":["a"],"Timeout":-1},"Exit":{"Code":1}}}{"ID":3,"Hello":{}}`))
	f.Setenv("NOTIFY_SOCKET", "")
	log.SetOutput(io.Discard)
	f.Cleanup(func() { log.SetOutput(os.Stderr) })
	dir, oom, listings, stored := f.TempDir(), newOOMLedger(), newListingWatch(), newDescriptorStore()
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := &server{
			dir: dir, oom: oom, listings: listings, stored: stored, exits: mailbox.New[*run](),
			runs: map[string]*run{}, children: map[int]*run{}, visitors: map[int]*visitor{}, stopping: map[string]*run{},
		}
		conn, _ := net.Pipe()
		agent := &session{conn: conn, outbox: mailbox.New[keeper.Message]()}
		decoder := keeper.NewDecoder(bytes.NewReader(stream), keeper.MaxRequestBytes)
		for id := uint64(1); ; id++ {
			var request keeper.Request
			if decoder.Decode(&request) != nil {
				break
			}
			disarm(&request)
			request.ID = id
			s.handle(agent, request)
			awaitReply(t, agent, id)
		}
		for id := range s.runs {
			if record, err := keeper.ReadRun(keeper.RecordFile(dir, id)); err != nil || record.ID != id || record.Exit == nil {
				t.Errorf("the record of %q, which has no process, is %+v: %v", id, record, err)
			} else if err := s.forget(id); err != nil {
				t.Error(err)
			}
		}
	})
}

func awaitReply(t *testing.T, agent *session, id uint64) {
	t.Helper()
	for replied := false; !replied; {
		<-agent.outbox.Ready()
		for _, message := range agent.outbox.Take() {
			if message.ID != 0 && (message.ID != id || replied) {
				t.Fatalf("a stray reply: %+v", message)
			}
			replied = replied || message.ID == id
		}
	}
}
