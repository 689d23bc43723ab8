package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"holdfast/internal/wire"
)

const (
	apiPort     = "127.0.0.1:4646"
	certificate = "/etc/holdfast/agent.pem"
	withTLS     = `tls { cert_file = "` + certificate + `", key_file = "/etc/holdfast/agent.key" }` + "\n"
)

// fetch returns curl's output, ending in the status code, which is 000 if there was no answer.
func (n *node) fetch(args ...string) string {
	n.t.Helper()
	return n.try(slices.Concat([]string{"curl", "--silent", "--globoff", "--write-out", " %{http_code}"}, args)...).Stdout
}

func (n *node) expectStatus(want int, args ...string) {
	n.t.Helper()
	if answer := n.fetch(args...); !strings.HasSuffix(answer, fmt.Sprintf(" %03d", want)) {
		n.t.Errorf("curl %q: got %.300q, want status %d", args, answer, want)
	}
}

// makeCertificate gives the node a new self-signed certificate for 127.0.0.1.
func (n *node) makeCertificate() {
	n.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(n.t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(time.Now().UnixNano()), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "holdfast test"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(n.t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	must(n.t, err)
	n.write(certificate, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
	n.write("/etc/holdfast/agent.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
}

func (n *node) reloadWith(hcl string) {
	n.t.Helper()
	n.write("/etc/holdfast/test.hcl", hcl)
	n.systemctl("reload", "holdfast")
}

func TestGroupsGiveFullOrReadOnlyAccess(t *testing.T) {
	n := newNode(t)
	n.sh(`useradd -m -u 2001 -U -G holdfast admin; useradd -m -u 2002 -U -G holdfast-read viewer; useradd -m -u 2003 -U stranger`)
	const secret = "s3cret"
	file := func(version string) string {
		return n.jobFile(job{ID: "web", InJob: fmt.Sprintf("meta {\nkey = %q\n}", secret+version), InTask: fmt.Sprintf("env {\nPASSWORD = %q\n}", secret+version)}.hcl())
	}
	n.must(as("admin", "holdfast", "job", "run", "-detach", file("1"))...)
	n.awaitStory("web", "start")
	n.must(as("admin", "holdfast", "job", "run", "-detach", file("2"))...)
	n.awaitStory("web", "start SIGINT exit start")
	web := n.awaitTask("web")
	asViewer := func(n *node, method, path string) string {
		return n.try(as("viewer", "curl", "--silent", "--write-out", " %{http_code}", "--unix-socket", apiSocket, "--request", method, "http://holdfast"+path)...).Stdout
	}

	n.step("others cannot connect", func(n *node) {
		n.expectContains("the refusal", n.mustFail(1, as("stranger", "holdfast", "status")...), "permission denied", "holdfast-read")
	})
	n.step("a viewer looks, and sees no secret", func(n *node) {
		n.expectContains("ps", n.must(as("viewer", "holdfast", "ps")...), web.Scope)
		n.expectContains("logs", n.must(as("viewer", "holdfast", "logs", web.AllocID)...), "start")
		for _, path := range []string{
			"/v1/job/web", "/v1/job/web/versions?diffs=true", "/v1/allocation/" + web.AllocID,
			"/v1/node/" + n.alloc(web.AllocID).NodeID + "/allocations", "/v1/event/stream?index=1&follow=false",
		} {
			_, whole := n.request(http.MethodGet, path, "")
			n.expectContains("root's answer to "+path, whole, secret)
			if answer := asViewer(n, http.MethodGet, path); strings.Contains(answer, secret) || !strings.HasSuffix(answer, " 200") {
				n.t.Errorf("the viewer's answer to %s: %s", path, answer)
			}
		}
	})
	n.step("a viewer changes nothing", func(n *node) {
		n.expectContains("the refusal", n.mustFail(1, as("viewer", "holdfast", "job", "stop", "web")...), "uid 2002 has read-only access")
		client := "/v1/client/allocation/" + web.AllocID
		for _, request := range []string{
			"PUT /v1/jobs", "POST /v1/job/web/plan", "PUT /v1/job/web/scale", "PUT " + client + "/signal", "GET " + client + "/exec",
			"PUT /v1/system/gc", "GET /v1/operator/snapshot", "GET /v1/job/web/submission?version=1", "GET /v1/client/fs/cat/" + web.AllocID + "?path=main/local/x",
			"GET " + wire.TokensPath, "PUT " + wire.TokensPath, "PUT " + wire.ReloadPath,
		} {
			method, path, _ := strings.Cut(request, " ")
			if answer := asViewer(n, method, path); !strings.HasSuffix(answer, " 403") {
				n.t.Errorf("the viewer's answer to %s: %s", request, answer)
			}
		}
		n.expectStory("web", "start SIGINT exit start")
	})
	n.step("viewers cannot crowd out root", func(n *node) {
		const crowd = `import socket, sys
held = [socket.socket(socket.AF_UNIX) for _ in range(257)]
for s in held: s.connect(sys.argv[1])
print(held[-1].recv(1))`
		expectEqual(n, "what the last one gets", n.must(as("viewer", "python3", "-c", crowd, apiSocket)...), "b''")
		n.eventually("room again", func() bool { return n.try(as("viewer", "holdfast", "status")...).Code == 0 })
	})
	n.step("the journal says who, at any log level", func(n *node) {
		n.reloadWith(`log_level = "error"`)
		n.must(as("admin", "holdfast", "job", "stop", "-detach", "web")...)
		n.eventually("the audit line", func() bool { return strings.Contains(n.journal("HOLDFAST_AUDIT=1"), "DELETE /v1/job/web by uid 2001") })
		n.expectContains("the audit", n.journal("HOLDFAST_AUDIT=1"), "PUT /v1/jobs by uid 2001 (PID ", "DELETE /v1/job/web by uid 2002", "denied")
		if journal := n.journal("--unit=holdfast"); strings.Contains(journal, secret) {
			n.t.Errorf("the journal has the secret:\n%s", journal)
		}
	})
}

func TestTCPTakesAToken(t *testing.T) {
	n := newNode(t)
	web := n.launch(job{ID: "web"})
	expectEqual(n, "the ports of a new node", n.must("ss", "-Hltn"), "")
	full, viewing := n.holdfast("token", "create", "ci"), n.holdfast("token", "create", "-read-only", "dashboard")
	bearing := func(token string) string { return "X-Nomad-Token: " + token }

	n.step("on loopback", func(n *node) {
		n.reloadWith(`http { address = "` + apiPort + `" }`)
		const jobs = "http://" + apiPort + "/v1/jobs"
		n.expectStatus(http.StatusForbidden, jobs)
		n.expectStatus(http.StatusForbidden, jobs, "--header", bearing("guess"))
		n.expectStatus(http.StatusOK, jobs, "--header", bearing(viewing))
		n.expectStatus(http.StatusOK, jobs, "--header", "Authorization: Bearer "+full)
		n.expectStatus(http.StatusForbidden, jobs, "--header", bearing(viewing), "--data", "{}")
		n.sh(`head -c 5000000 /dev/zero | tr '\0' ' ' >/run/large; (printf 'X-Large: '; head -c 90000 /dev/zero | tr '\0' x) >/run/header`)
		n.expectStatus(http.StatusRequestEntityTooLarge, jobs, "--header", bearing(full), "--data-binary", "@/run/large")
		n.expectStatus(http.StatusRequestHeaderFieldsTooLarge, jobs, "--header", "@/run/header")
		expectEqual(n, "files that hold a secret", n.try("grep", "-rlaF", "-e", full, "-e", viewing, dataDir, "/run/log", "/var/log").Stdout, "")
	})
	secure := []string{"env", "HOLDFAST_ADDR=https://" + apiPort, "HOLDFAST_CACERT=" + certificate, "HOLDFAST_TOKEN=" + full, "holdfast"}
	n.step("off loopback only with TLS", func(n *node) {
		const everywhere = `http { address = "0.0.0.0:4646" }` + "\n"
		n.write("/etc/holdfast/test.hcl", everywhere)
		n.mustFail(1, "systemctl", "reload", "holdfast")
		n.expectContains("the port", n.must("ss", "-Hltn"), apiPort)
		n.makeCertificate()
		n.reloadWith(everywhere + withTLS)
		n.expectStatus(http.StatusBadRequest, "http://"+apiPort+"/v1/jobs", "--header", bearing(full))
		n.expectContains("a client that lacks the authority", n.mustFail(1, "holdfast", "status", "-address", "https://"+apiPort), "HOLDFAST_CACERT")
		n.must(append(secure, "alloc", "signal", "-s", "SIGUSR2", web.AllocID)...)
		n.awaitSaying("SIGUSR2 sent by token ci", "alloc", "status", web.AllocID)
	})
	n.step("a reload reads the certificate again", func(n *node) {
		n.makeCertificate()
		n.mustFail(1, append(secure, "status")...)
		n.systemctl("reload", "holdfast")
		n.must(append(secure, "status")...)
	})
	n.step("the port stays through a restart", func(n *node) {
		socket := func() string { return strings.Fields(n.sh(`ss -Hltne | grep -o 'ino:[0-9]*'`))[0] }
		before := socket()
		n.systemctl("restart", "holdfast")
		expectEqual(n, "the listening socket", socket(), before)
		n.must(append(secure, "status")...)
	})
	n.step("revoking cuts off a stream", func(n *node) {
		n.sh(`systemd-run --unit=reader curl --silent --no-buffer --output /run/stream --cacert "$1" --header "$2" "$3"`,
			certificate, bearing(viewing), "https://"+apiPort+"/v1/client/fs/logs/"+web.AllocID+"?task=main&type=stdout&follow=true&plain=true")
		n.eventually("the stream", func() bool { return strings.Contains(n.read("/run/stream"), "start") })
		n.holdfast("token", "revoke", "dashboard")
		eventuallyEqual(n, "the reader", func() string { return n.property("reader", "ActiveState") }, "failed")
		n.expectStatus(http.StatusForbidden, "https://"+apiPort+"/v1/jobs", "--cacert", certificate, "--header", bearing(viewing))
		tokens := decode[[]wire.Token](n, n.must(append(secure, "token", "list", "-json")...))
		expectEqual(n, "the tokens", fmt.Sprintln(len(tokens), tokens[0].Name, tokens[0].By, tokens[0].Secret), "1 ci uid 0 \n")
	})
	n.step("a bad certificate closes the port, and no more", func(n *node) {
		n.write(certificate, "damaged")
		n.systemctl("restart", "holdfast")
		expectEqual(n, "the ports", n.must("ss", "-Hltn"), "")
		n.expectContains("the warnings", strings.Join(n.ps().Warnings, "\n"), "tls.cert_file")
		n.makeCertificate()
		n.systemctl("reload", "holdfast")
		n.must(append(secure, "status")...)
		expectEqual(n, "the warnings", len(n.ps().Warnings), 0)
	})
}
