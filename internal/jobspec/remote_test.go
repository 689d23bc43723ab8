package jobspec

import (
	"strings"
	"testing"
)

func TestARemoteJobCannotReadTheDisk(t *testing.T) {
	for value, want := range map[string]string{
		`upper("file")`:                       "",
		`"file(x)"`:                           "",
		`file("x")`:                           "JobHCL:3: cannot call file",
		`try(filebase64 /**/ ("x"), 1)`:       "cannot call filebase64",
		"(fileexists # a comment\n\n(\"x\"))": "cannot call fileexists",
		`"${fileset(".", "*")}"`:              "cannot call fileset",
		"<<E\n${abspath(\".\")}\nE":           "cannot call abspath",
		`pathexpand("~")`:                     "cannot call pathexpand",
	} {
		_, err := ParseRemote([]byte("job \"j\" {\nmeta {\nkey = "+value+"\n}\n}"), nil)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
	if _, err := ParseRemote([]byte("variable \"v\" {}\njob \"j\" {}"), []byte(`v = file("x")`)); err == nil || !strings.HasPrefix(err.Error(), "Variables:1") {
		t.Errorf("a call among the variables: got %v", err)
	}
}
