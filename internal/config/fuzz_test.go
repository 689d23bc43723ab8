package config

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"holdfast/internal/limittest"
)

const everyKind = `name = "n"
data_dir = "/a/../b"
log_level = "WARN"
client {
  meta { rack = 1, "a.b" = <<-E
    x
    E
  }
  reserved { cpu = 1 }
  min_dynamic_port = 1000 # a comment
  gc_disk_usage_threshold = 7.5e1
  drain_on_shutdown { deadline = "5m" }
  options = { "driver.raw_exec.enable" = "0" }
  servers = []
}
/* another */
plugin "exec" { config { allow_caps = ["chown", "\u0061ll"] } }
http { address = "127.0.0.1:4646" }
`

func FuzzConfig(f *testing.F) {
	f.Add(everyKind)
	f.Add("tls {\r\n cert_file = \"${a}\"\r\n}\r\nconsul {}\r\nx = [{ a = 0x1f }, [-1]]")
	located := regexp.MustCompile(`^a\.hcl:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, src string) {
		l := loader{config: defaults(), setAt: map[string]string{}}
		l.loadText("a.hcl", []byte(src))
		l.checkPortRange()
		l.checkListeners()
		messages := l.warnings
		for _, fault := range l.faults {
			messages = append(messages, fault.Error())
		}
		for _, message := range messages {
			if !located.MatchString(message) {
				t.Fatalf("no file and line in %q", message)
			}
		}
		if len(l.faults) > 0 || !utf8.ValidString(src) || strings.Contains(src, `\`) { // escapes can make bytes that JSON cannot hold
			return
		}
		// The agent stores the config that is in use.
		var stored Config
		if data, err := json.Marshal(l.config); err != nil {
			t.Fatal(err)
		} else if err := json.Unmarshal(data, &stored); err != nil || !reflect.DeepEqual(stored, l.config) {
			t.Fatalf("%+v is stored as %+v: %v", l.config, stored, err)
		}
	})
}

func TestLimits(t *testing.T) {
	var cases []limittest.Case
	add := func(name, want, head, unit string, n int) {
		cases = append(cases, limittest.Case{Name: name, Want: want, Read: func(t *testing.T) error {
			path := filepath.Join(t.TempDir(), "a.hcl")
			if err := os.WriteFile(path, []byte(head+strings.Repeat(unit, n)), 0o600); err != nil {
				t.Fatal(err)
			}
			_, _, err := Load(path)
			return err
		}})
	}
	add("size", "a.hcl: the file is larger than", "", " ", maxFileSize+1)
	add("lists", "a.hcl:1: blocks and brackets are nested", "a = ", "[", 1_000_000)
	add("blocks", "nested more than", "", "a{", 500_000)
	add("names", "nested more than", "", "a ", 500_000)
	add("keys", "words and signs", "", "a=1\n", 250_000)
	add("comments", "words and signs", "", "#\n", 500_000)
	add("templates", "a.hcl:", `a = "`, "${", 500_000)
	add("unknown keys", "", "", "a=1\n", maxTokens/4)
	add("a long heredoc", "", "name = <<-END\n"+strings.Repeat("a\n", 400_000), "  END\n", 1)
	add("a space after a heredoc's marker", "a.hcl:1: a heredoc's opening marker", "name = <<E \na\n", "E\n", 1)
	add("JSON", "a.hcl:2: the file is JSON", "# a comment\n", `{"name": "a"}`, 1)
	add("CR line ends", "a.hcl:2: region", "# a comment\r", "region = \"\"\r", 1)
	limittest.Run(t, append(cases,
		limittest.Case{Name: "a device", Want: "larger than", Read: func(*testing.T) error {
			_, _, err := Load("/dev/zero")
			return err
		}},
		limittest.Case{Name: "a pipe", Want: "nothing writes to", Read: func(t *testing.T) error {
			dir := t.TempDir()
			if err := syscall.Mkfifo(filepath.Join(dir, "a.hcl"), 0o600); err != nil {
				t.Fatal(err)
			}
			_, _, err := Load(dir)
			return err
		}},
	))
}
