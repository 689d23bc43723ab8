package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"
)

// byAPI gives holdfast and Nomad the same orders, with the same client.
type byAPI struct{ client *api.Client }

func newByAPI(network, address string) byAPI {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	client, err := api.NewClient(&api.Config{Address: "http://localhost", HttpClient: &http.Client{Transport: transport}})
	if err != nil {
		panic(err) // only for an address that does not parse
	}
	return byAPI{client}
}

func (b byAPI) submit(ctx context.Context, j job) error {
	// The least resources that a task can ask for, since the scheduler counts them.
	task := api.NewTask("work", "raw_exec").SetConfig("command", "/bin/bash").SetConfig("args", []string{j.script}).
		Require(&api.Resources{CPU: new(1), MemoryMB: new(10)})
	group := api.NewTaskGroup("work", j.count).AddTask(task).RequireDisk(&api.EphemeralDisk{SizeMB: new(101)})
	_, _, err := b.client.Jobs().Register(api.NewServiceJob(j.name, j.name, "global", api.JobDefaultPriority).AddTaskGroup(group),
		new(api.WriteOptions).WithContext(ctx))
	return err
}

func (b byAPI) stop(ctx context.Context, j job) error {
	_, _, err := b.client.Jobs().Deregister(j.name, false, new(api.WriteOptions).WithContext(ctx))
	return err
}

// settle waits for the job's deployment, which judges each task's health some seconds after its start.
func (b byAPI) settle(ctx context.Context, j job) error {
	for query := new(api.QueryOptions).WithContext(ctx); ; {
		deployment, meta, err := b.client.Jobs().LatestDeployment(j.name, query)
		if err != nil || deployment == nil || deployment.Status != api.DeploymentStatusRunning {
			return err
		}
		query.WaitIndex = meta.LastIndex
	}
}

// poke tries until the agent takes the order.
func (b byAPI) poke(ctx context.Context, id string) error {
	return until(ctx, func() error {
		return b.client.Allocations().Signal(&api.Allocation{ID: id}, new(api.QueryOptions).WithContext(ctx), "work", "SIGUSR1")
	})
}

func until(ctx context.Context, succeeds func() error) error {
	for {
		err := succeeds()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}
