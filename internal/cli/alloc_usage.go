package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/nomad/api"

	"holdfast/internal/cli/render"
	"holdfast/internal/wire"
)

// usageFields describes what a running task uses now. A figure that the node does not measure is left out.
func usageFields(usage *wire.AllocUsage, task *api.Task, detailed bool) (fields render.Fields) {
	own, running := usage.Holdfast[task.Name]
	if !running {
		return nil
	}
	figures, asked := valueOf(valueOf(usage.Tasks[task.Name]).ResourceUsage), valueOf(task.Resources)
	if cpu := figures.CpuStats; cpu != nil && len(cpu.Measured) > 0 {
		fields.Add("CPU", fmt.Sprintf("%.1f%% of a core", cpu.Percent))
		if detailed {
			fields.Add("CPU Modes", fmt.Sprintf("%.1f%% user, %.1f%% system", cpu.UserMode, cpu.SystemMode))
			fields.Add("CPU Throttled", fmt.Sprintf("%s in %d periods", time.Duration(cpu.ThrottledTime), cpu.ThrottledPeriods))
		}
	}
	if memory := valueOf(figures.MemoryStats); cmp.Or(memory.Usage, memory.RSS) > 0 {
		text := render.Bytes(cmp.Or(memory.Usage, memory.RSS))
		if limit := cmp.Or(valueOf(asked.MemoryMaxMB), valueOf(asked.MemoryMB)); limit > 0 {
			text += " of " + render.Bytes(uint64(limit)<<20)
		}
		fields.Add("Memory", text)
		if detailed {
			fields.Add("Memory RSS", render.Bytes(memory.RSS))
			fields.Add("Memory Cache", render.Bytes(memory.Cache))
			fields.Add("Memory Swap", render.Bytes(memory.Swap))
			fields.Add("Memory Peak", render.Bytes(memory.MaxUsage))
		}
	}
	if own.ReadBytes != nil && own.WrittenBytes != nil {
		fields.Add("IO", fmt.Sprintf("%s read, %s written", humanize.IBytes(*own.ReadBytes), humanize.IBytes(*own.WrittenBytes)))
	}
	var stalls []string
	for _, pressure := range []struct {
		of      string
		percent *float64
	}{{"CPU", own.CPUPressure}, {"memory", own.MemoryPressure}, {"IO", own.IOPressure}} {
		if pressure.percent != nil {
			stalls = append(stalls, fmt.Sprintf("%.1f%% %s", *pressure.percent, pressure.of))
		}
	}
	fields.Add("Pressure", strings.Join(stalls, ", "))
	fields.Add("Processes", unlessZero(own.Processes))
	return fields
}
