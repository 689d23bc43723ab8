package apart

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == Argument {
		Serve()
	}
	m.Run()
}

func withUser(expr string) api.JobsParseRequest {
	return api.JobsParseRequest{
		JobHCL:    "variable \"v\" {}\njob \"j\" {\ntask \"t\" {\ndriver = \"exec\"\nconfig { command = \"true\" }\nuser = " + expr + "\n}\n}",
		Variables: `v = "ann"`,
	}
}

func TestAJobOrItsFaultComesBack(t *testing.T) {
	if job, err := Parse(t.Context(), withUser("upper(var.v)")); err != nil || !strings.Contains(string(job), `"User":"ANN"`) {
		t.Errorf("got %s, %v", job, err)
	}
	if _, err := Parse(t.Context(), withUser("var.w")); !errors.As(err, new(Fault)) || !strings.HasPrefix(err.Error(), "JobHCL:6: ") {
		t.Errorf("got %v", err)
	}
}
