package client

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"holdfast/internal/paths"
)

// Address is where an agent listens.
type Address struct {
	// Socket is the path of a unix socket, or empty for a network address.
	Socket string

	base, shown string
	// token and roots are for a network address.
	token string
	roots *x509.CertPool
}

// ParseAddress reads unix:///path, http://host or https://host. An empty text means the caller's
// own instance if that has a socket, and else the machine's.
func ParseAddress(text string) (Address, error) {
	if text == "" {
		return socketAddress(defaultSocket()), nil
	}
	if socket, ok := strings.CutPrefix(text, "unix://"); ok && filepath.IsAbs(socket) {
		return socketAddress(filepath.Clean(socket)), nil
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") || strings.Trim(parsed.Path, "/") != "" {
		return Address{}, fmt.Errorf("cannot use the address %q: write unix:///path/to/api.sock, http://host:port or https://host:port", text)
	}
	return Address{base: text, shown: parsed.Redacted()}, nil
}

// WithCredentials returns the address with a token, and with the file of the authority that signed
// the agent's certificate. Either may be empty. A socket needs neither.
func (a Address) WithCredentials(token, caFile string) (Address, error) {
	if a.Socket != "" {
		return a, nil
	}
	a.token = strings.TrimSpace(token)
	parsed, _ := url.Parse(a.base) // it has been parsed before
	if host := parsed.Hostname(); a.token != "" && parsed.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return a, fmt.Errorf("cannot send a token to %s, where it would cross the network in the clear; use https://", a)
	}
	if caFile == "" {
		return a, nil
	}
	text, err := os.ReadFile(caFile)
	if err != nil {
		return a, fmt.Errorf("cannot read the CA certificate: %w", err)
	}
	if a.roots = x509.NewCertPool(); !a.roots.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		return a, fmt.Errorf("cannot use %s: it holds no certificate in PEM", caFile)
	}
	return a, nil
}

func socketAddress(socket string) Address {
	return Address{Socket: socket, base: "http://localhost", shown: "unix://" + socket}
}

func defaultSocket() string {
	if own, err := paths.ForCaller(paths.DefaultName); err == nil && own.User {
		if _, err := os.Stat(own.Socket()); err == nil {
			return own.Socket()
		}
	}
	return paths.System(paths.DefaultName).Socket()
}

func (a Address) String() string { return a.shown }

// instance returns the instance whose socket this is, if it is in the usual place.
func (a Address) instance() (paths.Instance, bool) {
	name := filepath.Base(filepath.Dir(a.Socket))
	if system := paths.System(name); system.Socket() == a.Socket {
		return system, true
	}
	if own, err := paths.ForCaller(name); err == nil && own.Socket() == a.Socket {
		return own, true
	}
	return paths.Instance{}, false
}

// Systemctl is the command that reaches the systemd of the agent's instance.
func (a Address) Systemctl() string {
	instance, _ := a.instance()
	switch {
	case instance.User:
		return "systemctl --user"
	case os.Geteuid() != 0:
		return "sudo systemctl"
	default:
		return "systemctl"
	}
}

// HowToStart says how to start the agent.
func (a Address) HowToStart() string {
	if instance, ok := a.instance(); ok {
		return fmt.Sprintf("start it with `%s start %s`", a.Systemctl(), instance.Name)
	}
	return "check -address and HOLDFAST_ADDR, or start it with `systemctl start holdfast` or `holdfast agent`"
}

func (a Address) howToInspect() string {
	if instance, ok := a.instance(); ok {
		return fmt.Sprintf("see `%s status %s`", a.Systemctl(), instance.Name)
	}
	return "see the agent's log"
}
