package httpapi

func (a *API) diagnosisRoutes(router) {}
