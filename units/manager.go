// Package units holds everything that holdfast says to systemd.
//
// Every call obeys its context, also when systemd is frozen. An error that does not match
// ErrRefused means that systemd's answer is not known: the call may still take effect.
package units

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

var (
	// ErrRefused matches every error that is systemd's own answer.
	ErrRefused = errors.New("systemd refused")
	// ErrExists means that a unit of that name is loaded already.
	ErrExists = fmt.Errorf("%w: the unit exists", ErrRefused)
	// ErrNotFound means that systemd knows no unit of that name.
	ErrNotFound = fmt.Errorf("%w: no such unit", ErrRefused)

	errUnknownProperty = fmt.Errorf("%w: unknown property", ErrRefused)
)

// The private socket carries every unit's signals. Hanging up when idle spares us decoding them,
// and spares other clients the stall that an unread backlog causes if we are frozen.
const idleTimeout = 2 * time.Second

// Manager is a systemd instance. It connects when needed, so it outlives a daemon-reexec and a
// restart of the bus. It is safe for concurrent use.
type Manager struct {
	private, bus   string
	dialing        chan struct{}
	lacksOOMPolicy atomic.Bool

	mu    sync.Mutex
	conn  *conn
	calls int
	idle  *time.Timer
}

// System returns the machine's systemd.
func System() *Manager {
	return newManager("/run/systemd/private", "/run/dbus/system_bus_socket")
}

// User returns the calling user's systemd.
func User() *Manager {
	dir := os.Getenv("XDG_RUNTIME_DIR")
	return newManager(filepath.Join(dir, "systemd", "private"), filepath.Join(dir, "bus"))
}

func newManager(private, bus string) *Manager {
	return &Manager{private: private, bus: bus, dialing: make(chan struct{}, 1)}
}

// Close hangs up, unless a call is under way. The Manager can still be used.
func (m *Manager) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil && m.calls == 0 {
		_ = m.conn.bus.Close() // nothing is pending
		m.conn = nil
	}
}

// with runs one exchange on a live connection.
func (m *Manager) with(ctx context.Context, exchange func(*conn) error) error {
	m.mu.Lock()
	m.calls++
	m.mu.Unlock()
	defer m.release()

	c, err := m.connect(ctx)
	if err == nil {
		err = exchange(c)
	}
	return classify(err)
}

func (m *Manager) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls--
	if m.idle == nil {
		m.idle = time.AfterFunc(idleTimeout, m.Close)
	}
	m.idle.Reset(idleTimeout)
}

func (m *Manager) connect(ctx context.Context) (*conn, error) {
	select {
	case m.dialing <- struct{}{}:
		defer func() { <-m.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	m.mu.Lock()
	c := m.conn
	m.mu.Unlock()
	if c != nil && c.bus.Connected() {
		return c, nil
	}
	// The private socket comes first: it works while the bus is frozen or restarting.
	c, err := dial(ctx, m.private, false)
	if err != nil && ctx.Err() == nil {
		var busErr error
		if c, busErr = dial(ctx, m.bus, true); busErr == nil {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conn = c
	return c, nil
}

func classify(err error) error {
	if err == nil || errors.Is(err, ErrRefused) {
		return err
	}
	var answer dbus.Error
	if errors.As(err, &answer) {
		switch answer.Name {
		case service + ".UnitExists":
			return ErrExists
		case service + ".NoSuchUnit":
			return ErrNotFound
		case "org.freedesktop.DBus.Error.PropertyReadOnly":
			return fmt.Errorf("%w: %w", errUnknownProperty, err)
		case "org.freedesktop.DBus.Error.NoReply", "org.freedesktop.DBus.Error.TimedOut",
			"org.freedesktop.DBus.Error.ServiceUnknown", "org.freedesktop.DBus.Error.NameHasNoOwner":
			// These are the bus speaking.
		default:
			return fmt.Errorf("%w: %w", ErrRefused, err)
		}
	}
	return fmt.Errorf("systemd is not answering: %w", err)
}

func unitPath(name string) dbus.ObjectPath {
	return dbus.ObjectPath(managerPath + "/unit/" + systemd.PathBusEscape(name))
}

func property[T any](ctx context.Context, m *Manager, path dbus.ObjectPath, iface, name string) (T, error) {
	var value T
	err := m.with(ctx, func(c *conn) error {
		return c.call(ctx, path, "org.freedesktop.DBus.Properties.Get", service+"."+iface, name).Store(&value)
	})
	return value, err
}
