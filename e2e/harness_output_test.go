package e2e

import "strings"

// says runs the CLI, which must exit with that code, and returns all that it printed.
func (n *node) says(code int, args ...string) string {
	n.t.Helper()
	return n.mustFail(code, append([]string{"holdfast"}, args...)...)
}

// runJob is says for a `job run` that waits for its verdict.
func (n *node) runJob(code int, j job) string {
	n.t.Helper()
	return n.says(code, "job", "run", "-timeout", patience.String(), n.jobFile(j.hcl()))
}

// awaitSaying waits until a command prints that text.
func (n *node) awaitSaying(text string, args ...string) {
	n.t.Helper()
	eventuallyEqual(n, "the output of holdfast "+strings.Join(args, " "), func() string {
		if output := n.says(0, args...); !strings.Contains(output, text) {
			return output
		}
		return text
	}, text)
}

// shown returns the value of the first "name = value" line of that name.
func shown(output, name string) string {
	for line := range strings.Lines(output) {
		if key, value, ok := strings.Cut(line, "= "); ok && strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (n *node) expectShown(output string, want map[string]string) {
	n.t.Helper()
	for name, value := range want {
		if got := shown(output, name); got != value {
			n.t.Errorf("%s is shown as %q, want %q:\n%s", name, got, value, output)
		}
	}
}
