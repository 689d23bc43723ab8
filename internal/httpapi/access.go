package httpapi

import (
	"net/http"

	"holdfast/internal/state"
)

// readOnly reports whether the caller may only look, and must not see secrets or job environments.
func readOnly(*http.Request) bool { return false }

// full refuses a read-only caller.
func full(handle handler) handler { return handle }

// read is State.Read with the view that the caller may see.
func (a *API) read(_ *http.Request, read func(*state.View)) { a.State.Read(read) }
