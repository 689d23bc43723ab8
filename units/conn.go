package units

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	service          = "org.freedesktop.systemd1"
	managerPath      = "/org/freedesktop/systemd1"
	managerInterface = service + ".Manager"
)

// conn is one connection to systemd. It uses godbus directly: go-systemd's Conn opens two
// sockets that each get every unit's signals, and runs one awaited job call at a time.
type conn struct {
	bus *dbus.Conn

	mu   sync.Mutex
	jobs map[chan jobResult]string // to the unit whose jobs the channel hears of
}

type jobResult struct {
	job    dbus.ObjectPath
	result string
}

// dial connects to systemd's private socket, or to a message bus.
func dial(ctx context.Context, socket string, viaBus bool) (*conn, error) {
	transport, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	// Authentication has no deadline of its own.
	keep := context.AfterFunc(ctx, func() { _ = transport.Close() })
	c := &conn{jobs: map[chan jobResult]string{}}
	c.bus, err = dbus.NewConn(newSieve(transport), dbus.WithSignalHandler(c))
	if err == nil {
		err = c.bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))})
	}
	if err == nil && viaBus {
		err = c.joinBus(ctx)
	} else if err == nil {
		err = c.awaitFirstReply(ctx)
	}
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = transport.Close()
		return nil, err
	}
	return c, nil
}

func (c *conn) joinBus(ctx context.Context) error {
	if err := c.bus.Hello(); err != nil {
		return err
	}
	return c.bus.AddMatchSignalContext(ctx, dbus.WithMatchInterface(managerInterface), dbus.WithMatchMember("JobRemoved"))
}

// awaitFirstReply pings until systemd answers. A first message that arrives together with the
// end of authentication lies unread in systemd's buffer until a second one follows.
func (c *conn) awaitFirstReply(ctx context.Context) error {
	for patience := time.Millisecond; ; patience *= 2 {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := c.call(attempt, managerPath, "org.freedesktop.DBus.Peer.Ping").Err
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

func (c *conn) call(ctx context.Context, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	// The write itself blocks, past any deadline, once a frozen systemd has let the socket fill.
	done := make(chan *dbus.Call, 1)
	go c.bus.Object(service, path).GoWithContext(ctx, method, 0, done, args...)
	select {
	case call := <-done:
		return call
	case <-ctx.Done():
		return &dbus.Call{Err: ctx.Err()}
	}
}

// runJob calls a manager method that queues a job for the unit, and waits for the job's result.
func (c *conn) runJob(ctx context.Context, method, unit string, args ...any) error {
	// Listening starts first: the result can arrive before the reply that names the job.
	results := make(chan jobResult, 8)
	c.mu.Lock()
	c.jobs[results] = unit
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.jobs, results)
	}()

	var job dbus.ObjectPath
	if err := c.call(ctx, managerPath, managerInterface+"."+method, append([]any{unit}, args...)...).Store(&job); err != nil {
		return err
	}
	for {
		select {
		case ended := <-results:
			if ended.job != job {
				continue
			}
			if ended.result != "done" {
				return fmt.Errorf("%w: its job ended as %q; see journalctl -u %s", ErrRefused, ended.result, unit)
			}
			return nil
		case <-c.bus.Context().Done():
			return dbus.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// DeliverSignal implements dbus.SignalHandler. It runs in the connection's reader and must not block.
func (c *conn) DeliverSignal(iface, name string, signal *dbus.Signal) {
	var id uint32
	var unit string
	var ended jobResult
	if iface != managerInterface || name != "JobRemoved" || dbus.Store(signal.Body, &id, &ended.job, &unit, &ended.result) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for results, wanted := range c.jobs {
		if wanted == unit {
			select {
			case results <- ended:
			default:
			}
		}
	}
}
