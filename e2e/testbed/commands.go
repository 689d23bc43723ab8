package testbed

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// Each message is a line of JSON, then the raw bytes whose lengths it gives.
// guest/testbed-commands.py is the other end.
type commandRequest struct {
	ID         uint64   `json:"id"`
	Argv       []string `json:"argv"`
	Env        []string `json:"env"`
	StdinBytes int      `json:"stdin"`
	Cancel     bool     `json:"cancel"`
}

type commandReply struct {
	ID          uint64 `json:"id"`
	Code        int    `json:"code"`
	StdoutBytes uint32 `json:"stdout"`
	StderrBytes uint32 `json:"stderr"`
	Error       string `json:"error"`

	result Result
}

// commandChannel runs any number of commands at once over one byte stream.
type commandChannel struct {
	stream  io.ReadWriteCloser
	sending sync.Mutex

	greeted chan struct{} // closed when the guest listens
	ended   chan struct{} // closed when the stream has ended, with endErr set
	endErr  error

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan<- commandReply
}

// newCommandChannel closes the stream when the other end does.
func newCommandChannel(stream io.ReadWriteCloser) *commandChannel {
	c := &commandChannel{
		stream:  stream,
		greeted: make(chan struct{}),
		ended:   make(chan struct{}),
		waiting: map[uint64]chan<- commandReply{},
	}
	go func() {
		defer close(c.ended)
		c.endErr = errors.Join(fmt.Errorf("%w: %w", errOff, c.receive()), stream.Close())
	}()
	return c
}

func (c *commandChannel) run(ctx context.Context, stdin []byte, argv []string) (Result, error) {
	select {
	case <-c.greeted:
	case <-c.ended:
		return Result{}, c.endErr
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	id, replies := c.expectReply()
	// A hung guest blocks the write, which must not keep the caller past ctx.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		c.send(commandRequest{ID: id, Argv: argv, Env: guestEnv, StdinBytes: len(stdin)}, stdin)
	}()
	select {
	case reply := <-replies:
		if reply.Error != "" {
			return Result{}, errors.New(reply.Error)
		}
		return reply.result, nil
	case <-c.ended:
		return Result{}, c.endErr
	case <-ctx.Done():
		go func() {
			<-sent
			c.send(commandRequest{ID: id, Cancel: true}, nil)
		}()
		return Result{}, ctx.Err()
	}
}

func (c *commandChannel) expectReply() (uint64, <-chan commandReply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	replies := make(chan commandReply, 1)
	c.waiting[c.lastID] = replies
	return c.lastID, replies
}

// send leaves it to receive to report a broken stream.
func (c *commandChannel) send(request commandRequest, stdin []byte) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if json.NewEncoder(c.stream).Encode(request) == nil {
		_, _ = c.stream.Write(stdin)
	}
}

func (c *commandChannel) receive() error {
	r := bufio.NewReader(c.stream)
	if _, err := readReply(r); err != nil {
		return err
	}
	close(c.greeted)
	for {
		reply, err := readReply(r)
		if err != nil {
			return err
		}
		c.mu.Lock()
		if replies, ok := c.waiting[reply.ID]; ok {
			replies <- reply
			delete(c.waiting, reply.ID)
		}
		c.mu.Unlock()
	}
}

func readReply(r *bufio.Reader) (commandReply, error) {
	var reply commandReply
	line, err := r.ReadBytes('\n')
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(line, &reply); err != nil {
		return reply, err
	}
	output := make([]byte, int(reply.StdoutBytes)+int(reply.StderrBytes))
	if _, err := io.ReadFull(r, output); err != nil {
		return reply, err
	}
	reply.result = Result{
		Stdout: string(output[:reply.StdoutBytes]),
		Stderr: string(output[reply.StdoutBytes:]),
		Code:   reply.Code,
	}
	return reply, nil
}
