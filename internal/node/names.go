package node

import (
	"fmt"
	"hash/crc32"
	"strings"

	"holdfast/internal/model"
	"holdfast/internal/paths"
)

const maxNamePart = 60

func runID(alloc *model.Alloc, task, number int) string {
	return fmt.Sprintf("%s-%d-%d", alloc.ID, task, number)
}

func place(alloc *model.Alloc) string {
	return fmt.Sprintf("%s/%q/%d", alloc.Job, alloc.Group, alloc.Index)
}

// scopeName gives a name such as holdfast-web-3f2a9c1e-server-1.scope.
func scopeName(instance paths.Instance, alloc *model.Alloc, task string, number int) string {
	taskPart := unitSafe(task)
	if taskPart != task { // two tasks of a group must not share a name
		taskPart += fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(task)))
	}
	return fmt.Sprintf("%s-%s-%s-%s-%d.scope", instance.Name, unitSafe(alloc.Job.ID), alloc.ShortID(), taskPart, number)
}

// unitSafe leaves what needs no escaping in a unit name or a shell.
func unitSafe(text string) string {
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '.' {
			return r
		}
		return '_'
	}, text)
	return safe[:min(len(safe), maxNamePart)]
}
