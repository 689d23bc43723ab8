package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/netip"

	"github.com/hashicorp/hcl/hcl/ast"
)

func addressAndPort(value ast.Node) (netip.AddrPort, error) {
	return scalar(value, `an IP address with a port, such as "127.0.0.1:4646" or "[::]:4646"`, func(s string) (netip.AddrPort, bool) {
		address, err := netip.ParseAddrPort(s)
		return address, s == "" || err == nil && address.Port() != 0
	})
}

func (l *loader) checkListeners() {
	c, at := l.config, l.setAt["http.address"]
	switch hasTLS := c.TLSCertFile != "" || c.TLSKeyFile != ""; {
	case !c.HTTPAddress.IsValid():
		if hasTLS {
			l.warnings = append(l.warnings, fmt.Sprintf("%s: tls is ignored: no TCP port is open; set http.address, or remove the block",
				cmp.Or(l.setAt["tls.cert_file"], l.setAt["tls.key_file"])))
		}
	case hasTLS && (c.TLSCertFile == "" || c.TLSKeyFile == ""):
		l.faults = append(l.faults, fmt.Errorf("%s: tls takes both cert_file and key_file; add the other", l.setAt["tls"]))
	case !hasTLS && !c.HTTPAddress.Addr().IsLoopback():
		l.faults = append(l.faults, fmt.Errorf("%s: http.address: %s is not a loopback address, so tokens would cross the network in the clear; "+
			"add tls { cert_file, key_file }, or use 127.0.0.1", at, c.HTTPAddress.Addr()))
	case c.HTTPAddress.Port() == c.MetricsAddress.Port():
		l.faults = append(l.faults, fmt.Errorf("%s: http.address and telemetry.address have the same port; change one of them", at))
	}
}

// TLS reads the certificate of the API's TCP port. It returns nil if there is no such port, or it is to have none.
func (c *Config) TLS() (*tls.Config, error) {
	if !c.HTTPAddress.IsValid() || c.TLSCertFile == "" {
		return nil, nil //nolint:nilnil // as net/http takes it
	}
	certificate, err := tls.LoadX509KeyPair(c.TLSCertFile, c.TLSKeyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use tls.cert_file %s with tls.key_file %s: %w; they must be a certificate and its key, in PEM", c.TLSCertFile, c.TLSKeyFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}
