package httpapi

func (a *API) fileRoutes(router) {}
