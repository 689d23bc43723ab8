package e2e

import (
	"fmt"
	"testing"

	"holdfast/internal/wire"
)

const longBatchJSON = `{
  "ID": %[1]q, "Name": %[1]q, "Type": "batch",
  "TaskGroups": [{
    "Name": "default-group", "Count": 1,
    "RestartPolicy": {"Attempts": 3, "Interval": 3600000000000, "Delay": 15000000000, "Mode": "fail", "RenderTemplates": false},
    "ReschedulePolicy": {"Attempts": 3, "Interval": 21600000000000, "Delay": 60000000000, "DelayFunction": "exponential", "MaxDelay": 240000000000, "Unlimited": false},
    "Tasks": [{"Name": "default-task", "Driver": "raw_exec", "Config": {"command": "/usr/local/bin/witness", "args": [%[1]q]}}]
  }]
}`

func TestLongBatchWorkOutlastsRestartsDrainsAndAReboot(t *testing.T) {
	const rounds = 5
	n := newNode(t)
	n.configure(`client { drain_on_shutdown { deadline = "500ms" } }`)
	var tasks []wire.Task
	for _, id := range []string{"1", "2", "3", "4", "5"} {
		n.holdfast("job", "run", n.jobFile(fmt.Sprintf(longBatchJSON, id)))
		n.awaitStory(id, "start")
		tasks = append(tasks, n.awaitTask(id))
	}
	for range rounds {
		n.restartAgent()
		n.expectUndisturbed(tasks...)
	}

	expectAllBack := func(interruptions int) {
		t.Helper()
		for _, before := range tasks {
			n.awaitStory(before.Job, "start "+told(interruptions, "SIGINT exit start"))
			now := n.awaitTask(before.Job)
			expectEqual(n, "the PID of "+now.Job, now.PID, n.lastNote(now.Job, "start").PID)
			allocs := n.allocs(now.Job)
			expectEqual(n, "the allocations, attempts, reschedules and interruptions of "+now.Job,
				[]int{len(allocs), now.AttemptsUsed, allocs[0].Holdfast.ReschedulesUsed, now.Interruptions}, []int{1, 0, 0, interruptions})
			expectEqual(n, "the outcome of "+now.Job, n.jobDetail(now.Job).Outcome+allocs[0].Holdfast.Outcome, "")
		}
		expectEqual(n, "the processes in scopes", len(n.taskProcesses()), len(tasks))
	}
	for round := range rounds {
		n.stopAgent()
		expectEqual(n, "the processes in scopes", n.taskProcesses(), []string{})
		n.startAgent()
		expectAllBack(round + 1)
	}
	n.reboot()
	expectAllBack(rounds + 1)
	n.expectShown(n.holdfast("node", "status", "-self"), map[string]string{"Eligibility": "eligible"})
}
