package node

import (
	"fmt"
	"strconv"

	"holdfast/internal/keeper"
)

// journalKey is the meta key by which a job, group or task overrides the node's setting.
const journalKey = "holdfast_journal"

// journalLabel returns nil for a task whose output does not go to the journal.
func (n *Node) journalLabel(a *allocation, name string) *keeper.JournalLabel {
	wanted, task := n.CurrentConfig().JournalTaskOutput, n.taskEnv(a, name)
	for _, meta := range []map[string]string{task.Job.Meta, task.Group.Meta, task.Task.Meta} {
		text, set := meta[journalKey]
		if value, err := strconv.ParseBool(text); err == nil {
			wanted = value
		} else if set {
			n.logger(a).Warn(fmt.Sprintf(`%s %s: ignoring meta %s: it must be "true" or "false"`, a.Alloc.Name(), name, journalKey), "task", name)
		}
	}
	if !wanted {
		return nil
	}
	job := a.Alloc.Job
	return &keeper.JournalLabel{Namespace: job.Namespace, Job: job.ID, Identifier: unitSafe(job.ID) + "." + unitSafe(name)}
}
