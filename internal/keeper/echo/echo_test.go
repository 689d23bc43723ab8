package echo

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"holdfast/internal/logfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a series of log files, and a journal that takes entries only when it is asked to.
type rig struct {
	*testing.T
	series  logfile.Series
	socket  string
	journal *net.UnixConn
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	r := &rig{T: t, series: logfile.Series{Dir: dir, Stem: "web.stdout"}, socket: filepath.Join(dir, "s")}
	r.listen()
	return r
}

func (r *rig) listen() {
	journal, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: r.socket})
	must(r.T, err)
	r.journal = journal
	r.Cleanup(func() { _ = journal.Close() })
}

// write replaces a file, and says that it has grown from that offset.
func (r *rig) write(c *Copier, number int, from int64, text string) {
	must(r.T, os.WriteFile(filepath.Join(r.series.Dir, r.series.Name(number)), []byte(text), 0o600))
	c.Written("web", Feed{
		Series: r.series, Fields: "A=b\n", From: logfile.Position{Number: number, Offset: from}, To: logfile.Position{Number: number, Offset: int64(len(text))},
	})
}

func (r *rig) expect(lines ...string) {
	r.Helper()
	buffer := make([]byte, 2*maxLineBytes)
	for _, line := range lines {
		must(r.T, r.journal.SetReadDeadline(time.Now().Add(time.Minute)))
		n, err := r.journal.Read(buffer)
		must(r.T, err)
		if got, want := string(buffer[:n]), "A=b\nMESSAGE="+line+"\n"; got != want {
			r.Fatalf("got %.80q, want %.80q", got, want)
		}
	}
}

func TestLinesAreWholeAcrossFiles(t *testing.T) {
	r := newRig(t)
	c, long := New(r.socket, nil), strings.Repeat("x", maxLineBytes)
	r.write(c, 0, 8, "earlier\none\r\n\ntw")
	r.write(c, 1, 0, "o\n"+long+"\n"+long+"y\n")
	r.write(c, 3, 0, "after a gap\nlast")
	r.expect("one", "", "two", long, long, "y", "after a gap")
	c.End("web")
	r.expect("last")
	if feeds, _ := c.Pause(); len(feeds) != 0 {
		t.Errorf("an ended feed is remembered: %v", feeds)
	}
}

func TestATruncatedFileIsFollowed(t *testing.T) {
	r := newRig(t)
	c := New(r.socket, nil)
	r.write(c, 0, 0, "a long first line\n")
	r.expect("a long first line")
	_, resume := c.Pause() // which waits for the end of that turn
	resume()
	r.write(c, 0, 0, "short\n")
	r.expect("short")
}

func TestASuccessorCarriesOnAfterAStall(t *testing.T) {
	r := newRig(t)
	lines := make([]string, 5000)
	for i := range lines {
		lines[i] = fmt.Sprint("line ", i)
	}
	c := New(r.socket, nil)
	r.write(c, 0, 0, strings.Join(lines, "\n")+"\n")
	r.expect(lines[:100]...)
	feeds, _ := c.Pause()
	New(r.socket, feeds)
	r.expect(lines[100:]...)
}

func TestANewJournalSocketIsFound(t *testing.T) {
	r := newRig(t)
	c := New(r.socket, nil)
	r.write(c, 0, 0, "before\n")
	r.expect("before")
	must(t, r.journal.Close())
	must(t, os.Remove(r.socket))
	r.write(c, 1, 0, "between\n")
	r.listen()
	r.expect("between")
}
