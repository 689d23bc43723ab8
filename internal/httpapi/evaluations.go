package httpapi

func (a *API) evaluationRoutes(router) {}
