package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"github.com/hashicorp/nomad/api"
)

// The ways in which an agent can be absent.
var (
	// ErrDown means that nothing listens at the address, so that nothing was sent.
	ErrDown = errors.New("the agent is down")
	// ErrSilent means that the agent took the connection and said nothing in time.
	ErrSilent = errors.New("the agent does not answer")
	// ErrLost means that the connection broke before the answer was whole.
	ErrLost = errors.New("the connection to the agent was lost")
)

// Refusal is an error that the agent answered with.
type Refusal struct {
	Status int
	Text   string
}

func (r *Refusal) Error() string { return r.Text }

// IsNotFound reports whether the agent said that it has no such thing.
func IsNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

// IsAbsent reports whether err means that no agent answered.
func IsAbsent(err error) bool {
	return errors.Is(err, ErrDown) || errors.Is(err, ErrSilent) || errors.Is(err, ErrLost)
}

// isPassing reports whether a restart of the agent would explain err.
func isPassing(err error) bool {
	return errors.Is(err, ErrDown) || errors.Is(err, ErrLost) || hasStatus(err, http.StatusServiceUnavailable)
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

// explain turns the failure of a request made under ctx into a cause and a remedy.
func (c *Client) explain(ctx context.Context, err error) error {
	if answer, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		text := answer.Body()
		if text == "" {
			text = fmt.Sprintf("the agent answered %d %s", answer.StatusCode(), answer.StatusText())
		}
		return &Refusal{Status: answer.StatusCode(), Text: text}
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, ErrSilent):
		return fmt.Errorf("%w at %s after %s; %s", ErrSilent, c.address, c.patience, c.address.howToInspect())
	case cause != nil:
		return cause
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w (nothing listens at %s); %s", ErrDown, c.address, c.address.HowToStart())
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("permission denied on %s; use sudo, or join the group holdfast (or holdfast-read, only to look) and log in again", c.address)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("cannot trust %s: %w; use a name that its certificate has, and give its authority in -ca-cert or HOLDFAST_CACERT", c.address, err)
	case errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("%w at %s, and its queue is full; %s", ErrSilent, c.address, c.address.howToInspect())
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), isNetwork && network.Op != "dial":
		return fmt.Errorf("%w; %s", ErrLost, c.address.howToInspect())
	default:
		return fmt.Errorf("no usable answer from %s: %w", c.address, err)
	}
}
