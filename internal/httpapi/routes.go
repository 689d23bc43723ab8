package httpapi

import (
	"net/http"

	"holdfast/internal/wire"
)

// router gives each route the access that it needs.
type router struct {
	mux *http.ServeMux
	// guard refuses read-only callers, and logs who made the request.
	guard func(handler) handler
}

// read serves GET to every caller. For a read-only one, the handler sees the store through query or a.read.
func (r router) read(path string, handle handler) { r.add(path, handle, maxBodyBytes, http.MethodGet) }

// ask serves PUT and POST to every caller, for a question that has a body and changes nothing.
func (r router) ask(path string, handle handler) {
	r.add(path, handle, maxBodyBytes, http.MethodPut, http.MethodPost)
}

// reveal serves GET to callers with full access, for an answer that may hold secrets.
func (r router) reveal(path string, handle handler) {
	r.add(path, r.guard(handle), maxBodyBytes, http.MethodGet)
}

// write serves PUT and POST to callers with full access.
func (r router) write(path string, handle handler) { r.upload(path, handle, maxBodyBytes) }

// upload is write with another limit on the body.
func (r router) upload(path string, handle handler, limit int64) {
	r.add(path, r.guard(handle), limit, http.MethodPut, http.MethodPost)
}

func (r router) add(path string, handle handler, limit int64, methods ...string) {
	for _, method := range methods {
		r.mux.Handle(method+" "+path, http.MaxBytesHandler(handle, limit))
	}
}

func (a *API) routes() http.Handler {
	r := router{mux: http.NewServeMux(), guard: func(handle handler) handler { return a.audited(full(handle)) }}
	r.read("/v1/jobs", a.listJobs)
	r.write("/v1/jobs", a.register)
	r.write("/v1/validate/job", a.validate)
	r.add("/v1/job/", a.routeJob, maxBodyBytes, http.MethodGet)
	r.add("/v1/job/", r.guard(a.routeJob), maxBodyBytes, http.MethodPut, http.MethodPost, http.MethodDelete)
	r.read("/v1/namespaces", a.listNamespaces)
	r.read("/v1/allocations", a.listAllocations)
	r.read("/v1/allocation/{id}", a.readAllocation)
	r.write("/v1/client/allocation/{id}/signal", a.signal)
	r.write("/v1/client/allocation/{id}/restart", a.restart)
	r.write("/v1/allocation/{id}/stop", a.stopAllocation)
	r.read("/v1/client/allocation/{id}/stats", a.allocUsage)
	r.read("/v1/client/allocation/{id}/checks", a.allocChecks)
	r.reveal("/v1/client/allocation/{id}/exec", a.exec)
	r.read("/v1/deployments", a.listDeployments)
	r.read("/v1/deployment/{id}", a.readDeployment)
	r.write("/v1/deployment/promote/{id}", a.promoteDeployment)
	r.write("/v1/deployment/fail/{id}", a.failDeployment)
	r.write("/v1/system/gc", a.collectGarbage)
	r.read("/v1/client/fs/logs/{id}", a.logs)
	r.read("/v1/nodes", a.listNodes)
	r.read("/v1/node/{id}", a.readNode)
	r.read("/v1/node/{id}/allocations", a.nodeAllocations)
	r.write("/v1/node/{id}/drain", a.drainNode)
	r.write("/v1/node/{id}/eligibility", a.setEligibility)
	r.read("/v1/agent/self", a.agentSelf)
	r.read("/v1/agent/health", a.agentHealth)
	r.read(metricsPath, a.metrics())
	r.read("/v1/event/stream", a.streamEvents)
	r.read(wire.TasksPath, a.listTasks)
	r.read(wire.NodePath, a.nodeDetail)
	r.read(wire.JobPath+"{id...}", a.jobDetail)
	r.write(wire.StartPath+"{id...}", a.startJob)
	r.write(wire.ReloadPath, a.reload)
	r.reveal(wire.TokensPath, a.listTokens)
	r.write(wire.TokensPath, a.createToken)
	r.add(wire.TokensPath+"/{name}", r.guard(a.revokeToken), maxBodyBytes, http.MethodDelete)
	a.evaluationRoutes(r)
	a.fileRoutes(r)
	a.snapshotRoutes(r)
	a.diagnosisRoutes(r)
	r.mux.Handle("/", handler(notServed))
	return r.mux
}
