package httpapi

import (
	"fmt"
	"os"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/fingerprint"
)

// oneUserWarnings says what a job will lack under an agent that is not root.
func (a *API) oneUserWarnings(job *api.Job) []string {
	own := a.Node.Self.Attributes[fingerprint.UserAttribute]
	if own == "" {
		return nil
	}
	warnings := fingerprint.LingerWarnings()
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.User != "" && task.User != own && task.User != strconv.Itoa(os.Geteuid()) {
				warnings = append(warnings, fmt.Sprintf("task %q will not start: it asks for user %q, and this agent can run tasks only as %s; "+
					"remove the task's user, or install holdfast for the system", task.Name, task.User, own))
			}
		}
	}
	return warnings
}
