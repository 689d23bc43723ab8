package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"holdfast/internal/limittest"
)

func storedRun(t testing.TB) (Run, []byte) {
	t.Helper()
	run, err := ReadRun("testdata/format1.run")
	if err != nil {
		t.Fatal(err)
	}
	data, err := EncodeRun(&run)
	if err != nil {
		t.Fatal(err)
	}
	return run, data
}

func TestNoFlippedBitChangesARecord(t *testing.T) {
	_, stored := storedRun(t)
	for bit := range 8 * len(stored) {
		flipped := slices.Clone(stored)
		flipped[bit/8] ^= 1 << (bit % 8)
		if run, err := decodeRun(flipped); err != nil && !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s: %v", flipped, err)
		} else if again, _ := EncodeRun(&run); err == nil && !bytes.Equal(again, stored) {
			t.Errorf("%s is taken", flipped)
		}
	}
}

func TestAnEarlierReleaseReadsARecordWithAChecksum(t *testing.T) {
	_, stored := storedRun(t)
	var run Run
	if err := json.Unmarshal(stored, &run); err != nil {
		t.Fatal(err)
	}
	expectWhole(t, readFile(t, "testdata/format1.run"), run)
}

func FuzzRecord(f *testing.F) {
	run, stored := storedRun(f)
	plain, err := json.Marshal(run)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(stored)
	f.Add(plain)
	f.Fuzz(func(t *testing.T, data []byte) {
		run, err := decodeRun(data)
		if err != nil {
			return
		}
		once, err := EncodeRun(&run)
		if err != nil {
			return // a time that Go reads and does not write
		}
		if run, err = decodeRun(once); err != nil {
			t.Fatalf("%s: %v", once, err)
		} else if twice, _ := EncodeRun(&run); !bytes.Equal(once, twice) {
			t.Fatalf("%s becomes %s", once, twice)
		}
	})
}

// talkTo has a client make calls to a keeper that answers with these in turn, and then hangs up.
func talkTo(ctx context.Context, answers ...io.Reader) error {
	near, far := net.Pipe()
	asked := make(chan struct{}, 4)
	go func() {
		defer close(asked)
		for requests := json.NewDecoder(far); requests.Decode(new(Request)) == nil; {
			asked <- struct{}{}
		}
	}()
	go func() {
		defer far.Close()
		for _, answer := range answers {
			select {
			case <-asked:
			case <-time.After(time.Millisecond): // the client may still be waiting for a proper answer
			}
			_, _ = io.Copy(far, answer) // the client may have hung up
		}
	}()
	client, _, err := greet(ctx, near, func(Run) {})
	if err != nil {
		return err
	}
	defer func() { <-client.Done() }()
	_, flushErr := client.Flush(ctx, "a")
	_, execErr := client.Exec(ctx, Exec{})
	return errors.Join(flushErr, execErr, client.Forget(ctx, "a"))
}

func FuzzMessages(f *testing.F) {
	_, run := storedRun(f)
	f.Add(`{"ID":1,"Welcome":{"Version":1,"PID":7,"Runs":[`+string(run)+`]}}`, `{"Run":{"ID":"a"}}{"ID":2,"Run":{"ID":"a"}}`, `{"ID":3,"Exec":{"Code":1}}`)
	f.Add(`{"ID":1,"Welcome":{}}`, `{"ID":2}{"ID":2}`, `{"ID":3,"Error":"no"}{"Admission":{}}`)
	f.Fuzz(func(t *testing.T, welcome, flushed, executed string) {
		// The keeper hangs up before the last call's reply, unless it has given that unasked.
		err := talkTo(t.Context(), strings.NewReader(welcome), strings.NewReader(flushed), strings.NewReader(executed))
		if err == nil && !strings.Contains(welcome+flushed+executed, "4") {
			t.Fatal("a call succeeded without a reply")
		}
	})
}

// endless is a value that never ends.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestTheLimitIsForEachValue(t *testing.T) {
	decoder := NewDecoder(strings.NewReader(strings.Repeat(`{"ID":1}`+"\n", 100)+`{"ID":123456}`), 10)
	for i := range 101 {
		if err := decoder.Decode(new(Request)); (i < 100) != (err == nil) || err != nil && !errors.Is(err, ErrTooLong) {
			t.Fatalf("value %d: %v", i, err)
		}
	}
}

func TestLimits(t *testing.T) {
	limittest.Run(t, []limittest.Case{
		{Name: "a request", Want: "longer than", Read: func(*testing.T) error {
			return NewDecoder(io.MultiReader(strings.NewReader(`{"Flush":"`), endless('a')), MaxRequestBytes).Decode(new(Request))
		}},
		{Name: "a request that is not sent", Want: "refused: it is longer than", Costly: true, Read: func(t *testing.T) error {
			return (&Client{replies: map[uint64]chan Message{}}).Forget(t.Context(), strings.Repeat("a", MaxRequestBytes))
		}},
		{Name: "a message", Want: "lost the connection", Costly: true, Read: func(t *testing.T) error {
			return talkTo(t.Context(), io.MultiReader(strings.NewReader(`{"Error":"`), endless('a')))
		}},
		{Name: "nesting", Want: "lost the connection", Read: func(t *testing.T) error { return talkTo(t.Context(), endless('[')) }},
		{Name: "a record", Want: "too large", Read: func(t *testing.T) error {
			path := filepath.Join(t.TempDir(), "a.run")
			if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 1<<36)); err != nil {
				t.Fatal(err)
			}
			_, err := ReadRun(path)
			return err
		}},
	})
}
