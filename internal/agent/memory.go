package agent

import (
	"runtime/debug"
	"time"

	"holdfast/internal/state"
)

// How long after the last change a burst of work counts as over.
const quietAfter = 3 * time.Second

// releaseMemoryWhenQuiet hands back what a burst has used in one go. Left to itself, the runtime
// would keep waking an idle agent for minutes, to return it a little at a time.
func releaseMemoryWhenQuiet(st *state.State) {
	timer := time.AfterFunc(quietAfter, debug.FreeOSMemory)
	st.Observe(func(state.Touched) { timer.Reset(quietAfter) })
}

// collectLittleAtStart spares the start the collections of a heap that only grows. The returned function ends that.
func collectLittleAtStart() (started func()) {
	usual := debug.SetGCPercent(800)
	return func() { debug.SetGCPercent(usual) }
}
