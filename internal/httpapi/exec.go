package httpapi

import "net/http"

func (a *API) exec(w http.ResponseWriter, r *http.Request) error { return notServed(w, r) }
