package cli

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestTheEscapeCharacterCountsOnlyAtTheStartOfALine(t *testing.T) {
	for _, c := range []struct {
		typed, passed string
		leaves        bool
	}{
		{"~.ls", "", true},
		{"ls\r~.", "ls\r", true},
		{"cd ~.\r", "cd ~.\r", false},
		{"~~.", "~.", false},
		{"~/bin\r", "~/bin\r", false},
		{"~\r~.", "~\r", true},
	} {
		left := false
		passed, _ := io.ReadAll(&escapeReader{from: iotest.OneByteReader(strings.NewReader(c.typed)), escape: '~', leave: func() { left = true }})
		if string(passed) != c.passed || left != c.leaves {
			t.Errorf("typing %q passed %q and left: %t; want %q and %t", c.typed, passed, left, c.passed, c.leaves)
		}
	}
}
