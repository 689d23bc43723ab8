package cli

import (
	"holdfast/internal/cli/render"
	"holdfast/internal/fingerprint"
)

// addUserLimits says what a node cannot do if its agent is not root.
func addUserLimits(fields *render.Fields, attributes map[string]string) {
	if name := attributes[fingerprint.UserAttribute]; name != "" {
		fields.Add("Runs as", name+", not root: no exec driver, and no tasks as other users")
	}
}
