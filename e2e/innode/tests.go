package innode

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"
)

// Main is a TestMain that runs all of a package's tests in one new node, as root.
func Main(m *testing.M) {
	if Inside() {
		os.Exit(m.Run())
	}
	code, err := relay(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot run the tests in a node:", err)
		code = 1
	}
	os.Exit(code)
}

func relay(ctx context.Context) (code int, err error) {
	node, err := Start(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	argv := []string{Self}
	flag.Parse()
	flag.Visit(func(f *flag.Flag) {
		switch f.Name { // the others name files on the host
		case "test.run", "test.skip", "test.list", "test.v", "test.count", "test.timeout", "test.parallel", "test.failfast", "test.shuffle":
			argv = append(argv, "-"+f.Name+"="+f.Value.String())
		}
	})
	result, err := node.Run(ctx, argv...)
	fmt.Fprint(os.Stdout, result.Stdout)
	fmt.Fprint(os.Stderr, result.Stderr)
	return result.Code, err
}

// Eventually fails the test unless the condition comes true.
func Eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
