package render

import (
	"strings"
	"testing"
)

func TestLive(t *testing.T) {
	for inPlace, want := range map[bool]string{
		false: "title\n1\\x1b\n2\n",
		true:  wrapOff + "title\n1\\x1b\n" + wrapOn + "\x1b[2F\x1b[J" + wrapOff + "title\n2\n" + wrapOn,
	} {
		var out strings.Builder
		live := &Live{printer: NewPrinter(&out, false), inPlace: inPlace}
		live.Show([]string{"title", "1\x1b"})
		live.Show([]string{"title", "2"})
		live.Show([]string{"title", "2"})
		live.Keep()
		live.Lift()
		if out.String() != want {
			t.Errorf("in place %t: got %q, want %q", inPlace, out.String(), want)
		}
	}
}
