package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"holdfast/e2e/innode"
	"holdfast/e2e/testbed"
)

const (
	nodePrograms = "/opt/holdfast"
	nodeExamples = "/examples"
)

// runInNode runs this same program on a test node's systemd.
func runInNode(ctx context.Context, programs, examples string) (err error) {
	fmt.Println("Booting the node. The first time, building its image takes a minute or two.")
	node, err := startNode(ctx, programs, examples)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	result, err := node.Run(ctx, innode.Self, "-programs", nodePrograms, "-examples", nodeExamples)
	fmt.Fprint(os.Stdout, result.Stdout)
	fmt.Fprint(os.Stderr, result.Stderr)
	if err == nil && result.Code != 0 {
		err = errors.New("it failed in the node")
	}
	return err
}

func startNode(ctx context.Context, programs, examples string) (*testbed.Node, error) {
	node, err := innode.Start(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(node.CopyIn(ctx, programs, nodePrograms), node.CopyIn(ctx, examples, nodeExamples)); err != nil {
		return nil, errors.Join(err, node.Close())
	}
	return node, nil
}
