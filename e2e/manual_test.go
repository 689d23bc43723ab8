package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestGettingStartedWorksAsWritten(t *testing.T) {
	page, err := os.ReadFile("../docs/getting-started.md")
	must(t, err)
	n := newNode(t)
	var script string
	for _, block := range regexp.MustCompile("(?s)```(hcl|sh)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "hcl" {
			n.write("/root/web.nomad.hcl", block[2])
		} else {
			script += block[2]
		}
	}
	output := n.sh("cd /root\n" + script)
	n.expectContains("the output", output, "Directory listing", "GET / HTTP", `"Changed": false`)
	expectEqual(n, "the starts of the server", strings.Count(n.holdfast("logs", "web"), "Serving HTTP"), 1)
	n.expectNothingLeft()
}
