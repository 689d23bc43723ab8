package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// How long the requests that were accepted get, once the agent is on its way out.
const lastRequestPatience = time.Second

// apiServer is a server that can end without dropping a request.
type apiServer struct {
	server    *http.Server
	listener  net.Listener
	served    chan struct{}
	abandoned atomic.Bool

	mu sync.Mutex
	// unanswered holds the connections from their accept until their answer has gone out.
	unanswered map[net.Conn]bool
	changed    chan struct{}
}

func serve(server *http.Server, listener net.Listener, failed chan<- error) *apiServer {
	s := &apiServer{server: server, listener: listener, served: make(chan struct{}), unanswered: map[net.Conn]bool{}, changed: make(chan struct{}, 1)}
	also := server.ConnState
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if s.track(conn, state); also != nil {
			also(conn, state)
		}
	}
	go func() {
		defer close(s.served)
		if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) && !s.abandoned.Load() {
			failed <- fmt.Errorf("cannot serve the API: %w", err)
		}
	}()
	return s
}

// abandon says that the listener is about to be taken away, which is then no failure.
func (s *apiServer) abandon() { s.abandoned.Store(true) }

func (s *apiServer) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == http.StateNew || state == http.StateActive {
		s.unanswered[conn] = true
		return
	}
	delete(s.unanswered, conn)
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// close lets later callers queue for the next agent, and answers those that this one has accepted.
// Shutdown alone would hang up on a request that it reads after it has begun.
func (s *apiServer) close(ctx context.Context) {
	_ = s.listener.Close() // only our copy of it
	<-s.served
	s.server.SetKeepAlivesEnabled(false)
	patient, cancel := context.WithTimeout(ctx, lastRequestPatience)
	defer cancel()
	for s.busy() && patient.Err() == nil {
		select {
		case <-s.changed:
		case <-patient.Done():
		}
	}
	if s.busy() {
		_ = s.server.Close() // what is left is a stream, or a caller that says nothing
	}
}

func (s *apiServer) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unanswered) > 0
}
