package httpapi

import "net/http"

func (a *API) streamEvents(w http.ResponseWriter, r *http.Request) error { return notServed(w, r) }
