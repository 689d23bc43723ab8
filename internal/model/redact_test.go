package model

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestRedactionLeavesNothingThatATaskIsGiven(t *testing.T) {
	const service = `{"Name": "web", "Tags": ["S"], "CanaryTags": ["S"], "Meta": {"k": "S"}, "CanaryMeta": {"k": "S"},
		"Checks": [{"Name": "alive", "Args": ["S"], "Header": {"Authorization": ["S"]}, "Body": "S", "Path": "/?key=S"}]}`
	text := `{"ID": "web", "Meta": {"owner": "S"}, "Payload": "czNjcmV0", "DispatchIdempotencyToken": "S",
		"TaskGroups": [{"Name": "g", "Meta": {"k": "S"}, "Scaling": {"Policy": {"k": "S"}}, "Services": [` + service + `], "Tasks": [{
			"Name": "t", "Config": {"command": "/bin/server", "args": ["--password", "S"], "auth": [{"password": "S"}]},
			"Env": {"PASSWORD": "S"}, "Meta": {"k": "S"}, "Services": [` + service + `], "Actions": [{"Args": ["S"]}],
			"Templates": [{"EmbeddedTmpl": "S", "ChangeScript": {"Args": ["S"]}}],
			"Artifacts": [{"GetterSource": "https://me:S@host/x", "GetterOptions": {"k": "S"}, "GetterHeaders": {"k": "S"}}]}]}]}`
	text = strings.NewReplacer(`S"`, `s3cret"`, ":S@", ":s3cret@").Replace(text)
	spec := &Spec{Job: new(api.Job)}
	if err := json.Unmarshal([]byte(text), spec.Job); err != nil {
		t.Fatal(err)
	}
	before := encode(spec)
	if got, want := bytes.Count(before, []byte("s3cret")), strings.Count(text, "s3cret"); got != want {
		t.Fatalf("the job holds %d of the %d secrets", got, want)
	}

	redacted := string(encode(spec.Redacted()))
	if strings.Contains(redacted, "s3cret") || strings.Contains(redacted, "czNjcmV0") {
		t.Errorf("a secret is left in %s", redacted)
	}
	for _, kept := range []string{"/bin/server", `"PASSWORD":"[redacted]"`, `"alive"`} {
		if !strings.Contains(redacted, kept) {
			t.Errorf("%s is gone from %s", kept, redacted)
		}
	}
	if !bytes.Equal(encode(spec), before) {
		t.Error("the spec itself was changed")
	}
}
