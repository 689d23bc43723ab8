package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"holdfast/internal/crashpoint"
	"holdfast/internal/promises"
)

func (d *driver) crashAtEachStep() {
	d.submit(steadyJob("raw_exec"))
	d.rest()
	for _, point := range crashpoint.All() {
		for _, batch := range []bool{false, true} {
			for _, both := range []bool{false, true} {
				if d.ctx.Err() == nil {
					d.crashAt(point, batch, both)
				}
			}
		}
	}
}

// crashAt has a job pass the point. A service's end is an update. A batch task's is its own exit or, at the steps of a stop, a restart.
func (d *driver) crashAt(point crashpoint.Point, batch, both bool) {
	place := func(p crashpoint.Point) int { return slices.Index(crashpoint.All(), p) }
	ofStart, ofExit := place(point) < place(crashpoint.StopAssigned), place(point) >= place(crashpoint.ExitSeen)
	c := conduct{driver: "raw_exec", lifetime: never, linger: 20 * time.Millisecond, children: 1}
	if (d.Seed+uint64(d.done["crashes at a step"]/4))%2 == 0 {
		c.driver = "exec"
	}
	if point == crashpoint.TimedOut {
		c.linger = never
	}
	finishes := batch && (ofStart || ofExit)
	if finishes {
		c.lifetime = 20 * time.Millisecond
	}
	id := fmt.Sprintf("%s-batch-%t-both-%t", point, batch, both)
	version := func() job {
		j := newJob(id, batch, 1)
		j.add(mainTask, promises.Main, syscall.SIGINT, c)
		return j
	}
	if !ofStart && !finishes {
		d.submit(version())
		d.rest()
	}

	release := d.arm(point, both)
	if batch && !finishes {
		d.interrupt(id, false)
	} else {
		d.submit(version())
	}
	if !d.await("the crash of "+id, retryPause, func() bool {
		_, err := os.Stat(point.File())
		return errors.Is(err, fs.ErrNotExist)
	}) {
		return
	}
	release()
	d.count("crashes at a step")
	d.rest()
	d.stop(id, false)
	d.rest()
	d.stop(id, true)
	d.Add(promises.Forgotten{Job: id})
}

// arm returns a function that waits for the deaths. With both, the program that passes the point first kills the other.
func (d *driver) arm(point crashpoint.Point, both bool) (release func()) {
	agent, _ := d.awaitAgentProcess()
	keeper, _ := d.awaitProcess(instance.KeeperUnit(), instance.KeeperDir())
	crashing, other := agent, keeper
	if strings.HasPrefix(string(point), "keeper-") {
		crashing, other = keeper, agent
	}
	content := ""
	if both {
		content = strconv.Itoa(other.pid)
	}
	var releases []func()
	for fault, p := range map[promises.Fault]process{promises.AgentDown: agent, promises.KeeperDown: keeper} {
		if both || p == crashing {
			over := d.outages.begin(fault)
			releases = append(releases, func() {
				if !p.awaitEnd() {
					d.fail(fmt.Errorf("process %d outlived the crash at %s", p.pid, point))
				}
				over()
			})
		}
	}
	d.check(os.WriteFile(point.File()+".new", []byte(content), 0o600))
	d.check(os.Rename(point.File()+".new", point.File()))
	return func() {
		for _, release := range releases {
			release()
		}
		agent.close()
		keeper.close()
	}
}
