package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestCompletion(t *testing.T) {
	m := newAgent(t)
	m.jobs, m.allocs = nil, nil
	for _, id := range []string{"web", "web two", "db", "we\x1b[2J"} {
		m.addJob("default", id)
	}
	m.addJob("other", "west")
	m.addAlloc(allocA, "web")
	for line, want := range map[string][]string{
		"jo":                          {"job"},
		"__":                          nil,
		"job st":                      {"start", "status", "stop"},
		"job periodic ":               {"force"},
		"job stop -pur":               {"-purge"},
		"job stop --pur":              {"--purge"},
		"job stop we":                 {"web", "web two"},
		"job stop -purge web d":       {"db"},
		"job stop -namespace other w": {"west"},
		"job stop -namespace ":        nil,
		"job inspect web ":            nil,
		"alloc status ":               {allocA},
		"logs d":                      {"db"},
		"job run ":                    {completeFiles},
		"job run -var-file ":          {completeFiles},
		"job run -var-file=":          {completeFiles},
		"nonsense ":                   nil,
		"job stop -nonsense ":         nil,
		"job stop -address unix:///nonexistent/api.sock ": nil,
	} {
		output := m.run(append([]string{"__complete", "--"}, strings.Split(line, " ")...)...).exits(0)
		var got []string
		for candidate := range strings.Lines(output.stdout) {
			word, _, _ := strings.Cut(candidate, "\t")
			got = append(got, word)
		}
		if !slices.Equal(got, want) || output.stderr != "" {
			t.Errorf("%q completes to %q, want %q; stderr: %s", line, got, want, output.stderr)
		}
	}
}

func TestEveryCommandHasAManPageWithItsFlags(t *testing.T) {
	dir := t.TempDir()
	newSocket(t).run("__manual", dir, "2026-01-02").exits(0)
	var check func(name string, command *cli.Command)
	check = func(name string, command *cli.Command) {
		page, err := os.ReadFile(filepath.Join(dir, name+".1"))
		if err != nil {
			t.Fatal(err)
		}
		for _, flag := range command.VisibleFlags() {
			if want := `\fB` + roff("-"+flag.Names()[0]); !strings.Contains(string(page), want) {
				t.Errorf("%s(1) lacks %s", name, want)
			}
		}
		for _, sub := range command.VisibleCommands() {
			check(name+"-"+sub.Name, sub)
		}
	}
	check("holdfast", new(program).commands())
}

func TestRoffLeavesNoRequestInText(t *testing.T) {
	if got, want := roff(".so a\\b\n'x' -é.\n.y"), `\&.so a\eb`+"\n"+`\(aqx\(aq \-\[u00E9].`+"\n"+`\&.y`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
