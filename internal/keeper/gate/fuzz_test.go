package gate

import (
	"os"
	"strings"
	"testing"

	"holdfast/internal/keeper"
)

// FuzzProgram stops short of all that would change this process.
func FuzzProgram(f *testing.F) {
	f.Add(`{"Command":"sh","Args":["-c"],"TaskDirs":["/local"],"SystemDirs":["/bin",""],"User":{"UID":1,"Groups":[3]},"Streams":{"Terminal":{"Rows":1}}}`)
	f.Add(`{"Command":"/a/../b","Sandbox":{"Root":"/r","Binds":[{"Source":"/s"}],"Capabilities":[5]}}`)
	f.Fuzz(func(t *testing.T, input string) {
		var program keeper.Program
		if keeper.NewDecoder(strings.NewReader(input), keeper.MaxRequestBytes).Decode(&program) != nil {
			return
		}
		path, err := findCommand(program)
		if info, statErr := os.Stat(path); err == nil && (os.IsNotExist(statErr) || statErr == nil && info.IsDir()) {
			t.Fatalf("%q is found at %q, which is no file", program.Command, path)
		} else if err != nil && !strings.HasPrefix(err.Error(), "cannot find") {
			t.Fatal(err)
		}
	})
}
