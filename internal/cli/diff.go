package cli

import (
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/cli/render"
	"holdfast/internal/jobdiff"
)

// printDiff shows what differs. A part that comes or goes as a whole is opened only with -verbose.
func (in *invocation) printDiff(job *api.JobDiff) {
	in.printChange(0, job.Type, fmt.Sprintf("Job: %q", job.ID), nil)
	in.printPart(1, job.Type, job.Fields, job.Objects)
	for _, group := range job.TaskGroups {
		if group.Type == jobdiff.None && !movesAllocs(group) {
			continue
		}
		in.printChange(1, group.Type, fmt.Sprintf("Task Group: %q", group.Name), nil)
		in.printPart(2, group.Type, group.Fields, group.Objects)
		for _, task := range group.Tasks {
			if task.Type != jobdiff.None || len(task.Annotations) > 0 {
				in.printChange(2, task.Type, fmt.Sprintf("Task: %q", task.Name), task.Annotations)
				in.printPart(3, task.Type, task.Fields, task.Objects)
			}
		}
	}
}

func (in *invocation) printPart(depth int, change string, fields []*api.FieldDiff, objects []*api.ObjectDiff) {
	if change == jobdiff.Edited || in.verbose() {
		in.printContents(depth, fields, objects)
	}
}

func (in *invocation) printContents(depth int, fields []*api.FieldDiff, objects []*api.ObjectDiff) {
	for _, field := range fields {
		var text string
		switch field.Type {
		case jobdiff.Edited:
			text = fmt.Sprintf("%s: %q => %q", field.Name, field.Old, field.New)
		case jobdiff.Deleted:
			text = fmt.Sprintf("%s: %q", field.Name, field.Old)
		default:
			text = fmt.Sprintf("%s: %q", field.Name, field.New)
		}
		in.printChange(depth, field.Type, text, field.Annotations)
	}
	for _, object := range objects {
		in.printChange(depth, object.Type, object.Name, nil)
		in.printContents(depth+1, object.Fields, object.Objects)
	}
}

func (in *invocation) printChange(depth int, change, text string, annotations []string) {
	mark, style := "", render.Plain
	switch change {
	case jobdiff.Added:
		mark, style = "+", render.Green
	case jobdiff.Deleted:
		mark, style = "-", render.Red
	case jobdiff.Edited:
		mark, style = "+/-", render.Yellow
	}
	in.out.Labelled(style, fmt.Sprintf("%-3s", mark), strings.Repeat("  ", depth)+render.Clean(qualified(text, strings.Join(annotations, ", "))))
}
