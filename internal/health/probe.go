package health

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// MaxOutput is how much of a check's output is kept.
const MaxOutput = 4 << 10

// Probe runs an http or tcp check once.
func (c Check) Probe(ctx context.Context) Result {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	probe := c.connect
	if c.Type == "http" {
		probe = c.request
	}
	result, err := probe(ctx)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the URL may hold a token
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return Result{Status: Critical, Summary: "no answer within " + c.Timeout.String()}
	} else if err != nil {
		return Result{Status: Critical, Summary: err.Error()}
	}
	return result
}

func (c Check) connect(ctx context.Context) (Result, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.Address)
	if err != nil {
		return Result{}, err
	}
	_ = conn.Close() // the connection was the answer
	return Result{Status: Passing, Summary: "connected to " + c.Address}, nil
}

func (c Check) request(ctx context.Context) (Result, error) {
	target := cmp.Or(strings.ToLower(c.Protocol), "http") + "://" + c.Address + "/" + strings.TrimPrefix(c.Path, "/")
	request, err := http.NewRequestWithContext(ctx, cmp.Or(strings.ToUpper(c.Method), http.MethodGet), target, strings.NewReader(c.Body))
	if err != nil {
		return Result{}, err
	}
	for key, values := range c.Header {
		for _, value := range values {
			request.Header.Add(key, value)
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	// A transport of its own: no proxy, and no kept connection that would hide a dead listener.
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{ServerName: c.TLSServerName, InsecureSkipVerify: c.TLSSkipVerify},
	}}
	response, err := client.Do(request)
	if err != nil {
		return Result{}, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, MaxOutput)) // the status is the answer
	code := response.StatusCode
	result := Result{Status: Critical, Summary: fmt.Sprintf("HTTP status %d", code), Output: string(body), StatusCode: code}
	switch {
	case code < http.StatusMultipleChoices, code < http.StatusBadRequest && !c.consul:
		result.Status = Passing
	case code == http.StatusTooManyRequests && c.consul:
		result.Status = Warning
	}
	return result, nil
}
