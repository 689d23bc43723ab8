package httpapi

func (a *API) snapshotRoutes(router) {}
