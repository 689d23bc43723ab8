package httpapi

import (
	"encoding/json"
	"testing"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/allocdir"
	"holdfast/internal/driver"
	"holdfast/internal/jobspec"
	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/scheduler/schedulertest"
	"holdfast/internal/taskenv"
)

// FuzzAcceptedJob takes each job that passes its checks through the scheduler, the node's decisions and the API's answers.
func FuzzAcceptedJob(f *testing.F) {
	const task = `{"Name":"t","Driver":"raw_exec","Config":{"command":"a","args":["${NOMAD_PORT_p}"]},"Env":{"A":"${meta.x}"},"Resources":{"Cores":1,"MemoryMaxMB":-1}}`
	const hook = `{"Name":"h","Driver":"raw_exec","Config":{"command":"a"},"Lifecycle":{"Hook":"prestart","Sidecar":true},"KillSignal":"SIGHUP","LogConfig":{"Disabled":true}}`
	const group = `{"Name":"g","Count":1,"Networks":[{"DynamicPorts":[{"Label":"p"}],"ReservedPorts":[{"Label":"q","Value":80}]}],"Tasks":[` + task + `,` + hook + `]`
	for _, rest := range []string{
		`"Update":{"Canary":1,"AutoRevert":true},"TaskGroups":[` + group + `,"Services":[{"Name":"s","PortLabel":"p","Checks":[{"Type":"tcp","Interval":1000000000,"Timeout":1000000000}]}]}]`,
		`"Type":"batch","Constraints":[{"LTarget":"${node.datacenter}","Operand":"regexp","RTarget":"d."}],"TaskGroups":[` + group + `,"ReschedulePolicy":{"Attempts":1}}]`,
		`"Type":"system","Meta":{"a":"b"},"TaskGroups":[` + group + `,"RestartPolicy":{"Attempts":0,"Mode":"fail"}}]`,
		`"Type":"batch","Periodic":{"Specs":["@daily"],"TimeZone":"UTC"},"TaskGroups":[` + group + `}]`,
		`"Type":"sysbatch","ParameterizedJob":{"MetaOptional":["a"]},"TaskGroups":[` + group + `}]`,
	} {
		text := `{"ID":"web",` + rest + `}`
		if acceptedSpec([]byte(text)) == nil {
			f.Fatalf("the seed %s is refused", text)
		}
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		spec := acceptedSpec(text)
		if spec == nil {
			return
		}
		node := schedulertest.Node("a")
		c := schedulertest.New(t, node)
		update, err := orders.Register(c.View(), spec, c.Origin())
		if err != nil {
			return
		}
		c.Order(update, nil)
		view := c.View()
		job := view.Job(spec.Key())
		shapes := []any{jobShape(view, job, job.Current()), jobStub(view, job), summary(view, job), spec.Redacted()}
		for _, alloc := range view.AllocsOf(spec.Key()) {
			group := spec.Job.LookupTaskGroup(alloc.Group)
			policy := lifecycle.NewPolicy(spec.Job, group, 0)
			m := lifecycle.Machine{Policy: policy, Group: lifecycle.NewGroup(policy), Now: c.Now, NameRun: func(int, int) (string, string) { return "a", "a.scope" }}
			m.Advance(lifecycle.Conditions{})
			m.Advance(lifecycle.Conditions{Stop: &lifecycle.Order{Outcome: lifecycle.Stopped}})
			for _, task := range group.Tasks {
				// It may fail, for an unknown user.
				_, _ = driver.Build(driver.Host{}, taskenv.Task{Node: node, Alloc: alloc, Job: spec.Job, Group: group, Task: task}, allocdir.Dir{})
			}
			s := shaper{view: view, next: map[string]string{}, indexed: map[model.JobKey]bool{}, jobs: map[model.Version]*api.Job{}}
			shapes = append(shapes, s.stub(alloc), s.allocation(alloc))
		}
		if _, err := json.Marshal(shapes); err != nil {
			t.Fatal(err)
		}
		// What the API shows can be submitted again, and changes nothing.
		shown, err := json.Marshal(shapes[0])
		if again := acceptedSpec(shown); err != nil || again == nil || !again.Same(spec) {
			t.Fatalf("the job is another after a trip through the API: %s", shown)
		}
		c.Order(orders.Stop(view, spec.Key(), true, false, c.Origin()))
	})
}

func acceptedSpec(text []byte) *model.Spec {
	file, err := jobspec.Parse("Job", text, jobspec.Options{JSON: true})
	if err != nil || file.Check().Err() != nil {
		return nil
	}
	jobspec.Normalize(file.Job)
	return model.NewSpec(file.Job)
}
