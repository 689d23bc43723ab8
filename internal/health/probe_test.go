package health

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

func serve(t *testing.T, handler http.HandlerFunc) (*httptest.Server, Check) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server, Check{ServiceCheck: api.ServiceCheck{Type: "http", Timeout: time.Minute}, Address: server.Listener.Addr().String()}
}

func expectProbe(t *testing.T, check Check, status Status, summary string) Result {
	t.Helper()
	result := check.Probe(t.Context())
	if result.Status != status || !strings.Contains(result.Summary, summary) {
		t.Errorf("got %s (%s), want %s (%s)", result.Status, result.Summary, status, summary)
	}
	return result
}

func TestEachProviderReadsStatusCodesItsOwnWay(t *testing.T) {
	_, check := serve(t, func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(code)
	})
	for code, want := range map[string]struct{ nomad, consul Status }{
		"200": {Passing, Passing}, "204": {Passing, Passing}, "304": {Passing, Critical},
		"404": {Critical, Critical}, "429": {Critical, Warning}, "500": {Critical, Critical},
	} {
		check.Path, check.consul = code, false
		expectProbe(t, check, want.nomad, "HTTP status "+code)
		check.consul = true
		expectProbe(t, check, want.consul, "HTTP status "+code)
	}
}

func TestTheRequestIsAsDefinedAndTheOutputIsBounded(t *testing.T) {
	_, check := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s%s %s %s %*s", r.Method, r.Host, r.URL, r.Header["Accept"], body, 2*MaxOutput, "")
	})
	check.Method, check.Path, check.Body = "post", "/up?deep=1", "hello"
	check.Header = map[string][]string{"host": {"web.test"}, "Accept": {"a", "b"}}
	output := expectProbe(t, check, Passing, "").Output
	if got := strings.TrimSpace(output); got != "POST web.test/up?deep=1 [a b] hello" || len(output) != MaxOutput {
		t.Errorf("got %q in %d bytes", got, len(output))
	}
}

func TestAServerThatHangsFailsAtTheTimeout(t *testing.T) {
	_, check := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	check.Timeout = 20 * time.Millisecond
	expectProbe(t, check, Critical, "no answer within 20ms")
}

func TestATCPCheckOnlyConnects(t *testing.T) {
	server, check := serve(t, http.NotFound)
	check.Type = "tcp"
	expectProbe(t, check, Passing, "connected to "+check.Address)
	server.Close()
	expectProbe(t, check, Critical, "connection refused")
}

func TestAFailureDoesNotShowTheURL(t *testing.T) {
	_, check := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	check.Path = "/up?token=secret"
	if summary := expectProbe(t, check, Critical, "").Summary; strings.Contains(summary, "secret") {
		t.Errorf("the summary is %q", summary)
	}
}

func TestCertificatesAreVerifiedUnlessTheCheckSaysNot(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	check := Check{ServiceCheck: api.ServiceCheck{Type: "http", Protocol: "https", Timeout: time.Minute}, Address: server.Listener.Addr().String()}
	expectProbe(t, check, Critical, "certificate")
	check.TLSSkipVerify = true
	expectProbe(t, check, Passing, "")
}
