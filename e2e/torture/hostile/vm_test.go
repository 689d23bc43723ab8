//go:build torture

package hostile

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"holdfast/e2e/torture/site"
	"holdfast/internal/promises"
)

func TestHostileVirtualMachine(t *testing.T) {
	n := start(t, true, "")
	for _, hours := range []int{5, -5} {
		n.step(fmt.Sprintf("the clock jumps %d hours", hours), func(n node) { n.outlastJump(fmt.Sprint("jump", hours), hours) })
	}
	n.step("a task that cannot be killed", node.outlastStuckTask)
	for _, unit := range []string{"holdfast", "holdfast-keeper"} {
		n.step("no PIDs for "+unit, func(n node) {
			dir := "/sys/fs/cgroup/system.slice/" + unit + ".service"
			f := fault{begin: func() { n.sh(`cat "$1/pids.current" >"$1/pids.max"`, dir) }, end: func() { n.sh(`echo max >"$1/pids.max"`, dir) }}
			if unit == "holdfast-keeper" {
				f.cause = "resource temporarily unavailable"
			}
			pid := n.pidOf(unit)
			n.withstand(unit, f)
			n.await("the PID of "+unit, pid, func() string { return n.pidOf(unit) })
		})
	}
	n.step("the kernel makes the disk read-only", func(n node) {
		n.outlastDisk("ro", fault{
			begin: func() {
				n.sh("sync; echo u >/proc/sysrq-trigger; while touch /var/probe; do sleep 0.1; done 2>/dev/null")
			},
			end:   func() { n.sh("mount -o remount,rw /dev/vda /") },
			cause: "read-only file system",
		})
	})
	n.step("a fork bomb", node.outlastForkBomb)
}

func (n node) uptime() time.Duration {
	seconds, err := strconv.ParseFloat(strings.Fields(n.sh("cat /proc/uptime"))[0], 64)
	n.must(err)
	return time.Duration(seconds * float64(time.Second))
}

// outlastJump sets the clock during a stop, a restart delay, a reschedule delay, a deployment and a periodic job.
// None may be cut short, or take hours.
func (n node) outlastJump(name string, hours int) {
	const wait = 30 * time.Second
	failOnce := func(id string) string { return fmt.Sprintf("[ -e /run/%[1]s ] && leave 0; : >/run/%[1]s; leave 1", id) }
	stubborn := site.Job{ID: name + "-stubborn", Body: site.Stubborn, KillTimeout: wait}
	restarted := site.Job{ID: name + "-restarted", Batch: true, Body: failOnce(name + "-1"), Edit: func(job *api.Job) {
		job.TaskGroups[0].RestartPolicy.Delay = new(wait)
	}}
	rescheduled := site.Job{ID: name + "-rescheduled", Batch: true, Body: failOnce(name + "-2"), Edit: func(job *api.Job) {
		job.TaskGroups[0].RestartPolicy.Attempts = new(0)
		job.TaskGroups[0].ReschedulePolicy = &api.ReschedulePolicy{Delay: new(wait)}
	}}
	deployed := site.Job{ID: name + "-deployed", Edit: func(job *api.Job) {
		job.TaskGroups[0].Update = &api.UpdateStrategy{MinHealthyTime: new(wait)}
	}}
	periodic := site.Job{ID: name + "-periodic", Batch: true, Idle: true, Edit: func(job *api.Job) {
		job.Periodic = &api.PeriodicConfig{Specs: []string{"*/10 * * * * * *"}}
	}}
	launches := func() int { return len(get[[]api.JobListStub](n, "/v1/jobs?prefix="+periodic.ID+"/")) }
	n.launch(stubborn)
	n.submit(periodic)
	began := n.uptime()
	n.submit(restarted)
	n.submit(rescheduled)
	n.launch(deployed)
	_, err := n.Stop(n.t.Context(), stubborn.ID)
	n.must(err)
	n.awaitStory(stubborn.ID, "start signal")
	n.awaitStory(restarted.ID, "start exit")
	n.await("the first allocation", "failed", func() string { return n.alloc(rescheduled.ID).ClientStatus })

	before := launches()
	n.sh(`date -s "$1 hours"`, strconv.Itoa(hours))
	jumped := n.uptime()
	// Something must wake the agent, for it to make a mistake.
	n.sh("holdfast node eligibility -self -disable; holdfast node eligibility -self -enable")
	deployment := func() string { return get[api.Deployment](n, "/v1/job/"+deployed.ID+"/deployment").Status }
	early := []string{n.alloc(stubborn.ID).ClientStatus, n.story(restarted.ID), n.story(rescheduled.ID), deployment()}
	if n.uptime() > began+wait {
		n.t.Log("the machine was too slow to tell whether a wait was cut short")
	} else if got, want := strings.Join(early, ", "), "running, start exit, start exit, running"; got != want {
		n.t.Errorf("the stop, the restart, the reschedule and the deployment: got %q, want %q", got, want)
	}

	n.awaitOutcome(stubborn.ID, "stopped")
	n.awaitOutcome(restarted.ID, "succeeded")
	n.awaitOutcome(rescheduled.ID, "succeeded")
	n.await("the deployment", "successful", deployment)
	n.await("the periodic job to go on", "true", func() string { return strconv.FormatBool(launches() >= before+2) })
	if got, most := launches()-before, 3+int((n.uptime()-jumped)/(10*time.Second)); got > most {
		n.t.Errorf("the periodic job was launched %d times since the jump, and %d would make up for it", got, most)
	}
	n.stop(periodic.ID, "-yes")
	n.stop(deployed.ID)
}

func (n node) outlastStuckTask() {
	n.sh(`modprobe loop; truncate -s 8M /run/frozen.img; mkfs.ext4 -q /run/frozen.img; mkdir /mnt/frozen; mount -o loop /run/frozen.img /mnt/frozen`)
	stuck := site.Job{ID: "stuck", Body: `[ "$VERSION" = 0 ] && exec touch /mnt/frozen/file; ` + site.Forever, KillTimeout: time.Second}
	n.withstand("beside-stuck", fault{begin: func() {
		n.sh("fsfreeze --freeze /mnt/frozen")
		n.launch(stuck)
		n.awaitSaying("D", "ps -o stat= -C touch || true")
		old := n.alloc(stuck.ID)
		n.Observe(promises.Stuck{Run: old.Holdfast.Tasks[0].Scope}, promises.Harmed{Run: old.Holdfast.Tasks[0].Scope})
		stuck.Version++
		n.submit(stuck)
		n.awaitSaying("the kernel cannot yet kill", `holdfast alloc status "$1"`, old.ID)
		n.killAgent()
	}, end: func() {
		n.awaitStory(stuck.ID, "start") // its successor has waited
		n.sh("fsfreeze --unfreeze /mnt/frozen")
		n.awaitStory(stuck.ID, "start start")
	}})
}

func (n node) outlastForkBomb() {
	// Each process keeps forking, whatever it is told.
	bomb := site.Job{ID: "bomb", Body: `perl -e 'fork // select undef, undef, undef, 1 while 1' & sleep infinity & while :; do wait; done`, KillTimeout: time.Second}
	bomb.Edit = func(job *api.Job) { job.TaskGroups[0].Tasks[0].Resources.MemoryMB = new(64) }
	n.withstand("beside-bomb", fault{begin: func() {
		n.Observe(promises.Hindered{Job: bomb.ID})
		n.submit(bomb)
		n.awaitSaying("at its limit", `! grep -qs '^max [1-9]' /sys/fs/cgroup/holdfast.slice/memory.events || echo at its limit`)
	}, end: func() {
		n.stop(bomb.ID)
		n.await("the bomb's processes", "", func() string { return n.sh("ps -o pid= -C perl || true") })
	}})
}
