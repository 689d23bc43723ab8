package httpapi

import (
	"runtime/debug"
	"sync"
	"time"
)

const releaseAfter = 3 * time.Second

var releaseTimer = sync.OnceValue(func() *time.Timer { return time.AfterFunc(releaseAfter, debug.FreeOSMemory) })

// releaseMemorySoon hands back what reading the whole store or its history has used.
// The agent does that by itself only after writes.
func releaseMemorySoon() { releaseTimer().Reset(releaseAfter) }
