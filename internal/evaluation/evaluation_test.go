package evaluation_test

import (
	"fmt"
	"strings"
	"testing"

	"holdfast/internal/evaluation"
	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/scheduler/schedulertest"
	"holdfast/internal/state"
)

type job = schedulertest.Job

var equal = schedulertest.Equal

func oneNode(t *testing.T) *schedulertest.Cluster {
	return schedulertest.New(t, schedulertest.Node("a"))
}

// expect compares a job's evaluations, newest first, and checks that each is found by its ID.
func expect(c *schedulertest.Cluster, j job, want string) {
	c.T.Helper()
	var got []string
	for _, eval := range evaluation.Of(c.View(), j.Key()) {
		got = append(got, eval.TriggeredBy+" "+eval.Status+strings.Repeat(" unplaced", len(eval.FailedTGAllocs)))
		equal(c.T, "the job of an evaluation", evaluation.JobOf(c.View(), eval.ID), j.Key())
	}
	equal(c.T, "evaluations", strings.Join(got, ", "), want)
}

func TestAnEvaluationIsPendingUntilTheSchedulerHasSeenIt(t *testing.T) {
	c, web := oneNode(t), job{}
	c.Apply(orders.Register(c.View(), web.Spec(t), c.Origin()))
	expect(c, web, "job-register pending")
	c.Settle()
	eval := evaluation.Of(c.View(), web.Key())[0]
	equal(t, "its deployment and allocation", []string{eval.DeploymentID, evaluation.IDFor(c.View(), c.Live(web)[0])}, []string{c.Progress(web).LatestDeployment().ID, eval.ID})
	c.Apply(orders.Scale(c.View(), web.Key(), "g", 100, c.Origin()))
	expect(c, web, "job-scaling pending, job-register complete")
	c.Settle()
	expect(c, web, "queued-allocs blocked unplaced, job-scaling complete unplaced, job-register complete")
	c.Stop(web, false)
	expect(c, web, "job-deregister complete, job-scaling complete, job-register complete")
}

func TestTheEvaluationOfAPurgeOutlivesTheJob(t *testing.T) {
	c, web := oneNode(t), job{}
	c.Run(web)
	c.Stop(web, true)
	purge := evaluation.Of(c.View(), web.Key())[0].ID
	c.Obey()
	c.Settle()
	equal(t, "jobs", len(c.View().Jobs), 0)
	expect(c, web, "job-deregister complete")
	c.Run(web)
	expect(c, web, "job-register complete, job-deregister complete")
	equal(t, "the purge's ID", evaluation.Of(c.View(), web.Key())[1].ID, purge)
}

func TestAStoppedAllocationsEvaluationWaitsForItsSuccessor(t *testing.T) {
	c, work := oneNode(t), job{Type: "batch"}
	c.Run(work)
	c.Order(orders.StopAlloc(c.View(), c.Live(work)[0].ID, false, c.Origin()))
	expect(c, work, "alloc-stop pending, job-register complete")
	c.Obey()
	c.Settle()
	expect(c, work, "alloc-stop complete, job-register complete")
	equal(t, "the successor's evaluation", evaluation.IDFor(c.View(), c.Live(work)[0]), evaluation.Of(c.View(), work.Key())[0].ID)
}

func TestAJobThatWasStoredWithoutActsHasEvaluations(t *testing.T) {
	c, web := oneNode(t), job{}
	c.Write(state.PutSpec(web.Spec(t)), state.PutJob(web.Key(), model.NewJob(web.Spec(t), "old", c.Now)))
	c.Settle()
	c.Stop(web, false)
	expect(c, web, "job-deregister complete, job-register complete")
}

func TestWhoMadeAKeptVersionIsNeverForgotten(t *testing.T) {
	c, web := oneNode(t), job{}
	c.Run(web)
	c.Healthy(web) // version 0 is stable, and so is kept
	for range 30 {
		c.Stop(web, false)
		c.Order(orders.Start(c.View(), web.Key(), orders.Origin{By: "bob", Now: c.Now}))
	}
	stored := c.View().Job(web.Key())
	equal(t, "acts", len(stored.History()), 20)
	first := evaluation.ActsAt(c.View(), stored, 0)[0]
	equal(t, "the first", fmt.Sprint(first.Action, " by ", first.By), "run by ann")
}

func TestAJobsRevisionFollowsItsOwnWritesAlone(t *testing.T) {
	c, work := oneNode(t), job{Type: "batch"}
	c.Run(work)
	c.End(lifecycle.Succeeded, c.Live(work)...)
	before := c.View().JobRevision(work.Key())
	c.Run(job{ID: "other"})
	equal(t, "the revision after another job's writes", c.View().JobRevision(work.Key()), before)

	alloc := c.View().AllocsOf(work.Key())[0]
	c.Write(state.PutStatus(alloc.ID, nil), state.DeleteAlloc(alloc))
	removed := c.State.Revision()
	c.Settle()
	equal(t, "whether a removal shows", c.View().JobRevision(work.Key()) >= removed, true)
}

func TestAJobCanBeRegisteredAsStopped(t *testing.T) {
	c, web := oneNode(t), job{}
	for _, want := range []string{"0 stopped", "0 stopped"} {
		c.Order(orders.RegisterStopped(c.View(), web.Spec(t), c.Origin()))
		equal(t, "version and outcome", fmt.Sprint(c.View().Job(web.Key()).Current().Number, " ", c.Progress(web).Outcome), want)
	}
	c.Run(web)
	c.Expect(web, "0v1")
	web.Release++
	c.Order(orders.RegisterStopped(c.View(), web.Spec(t), c.Origin()))
	c.Expect(web, "")
	expect(c, web, "job-deregister complete, job-register complete, job-register complete, job-deregister complete, job-register complete")
}

func TestASourceGoesWithItsSpec(t *testing.T) {
	c, web := oneNode(t), job{}
	c.Run(web)
	kept := func() bool {
		source, err := c.State.Source(t.Context(), web.Key(), web.Spec(t).ID)
		schedulertest.Must(t, err)
		return source != nil
	}
	for name, drop := range map[string]func(){
		"a purge": func() { c.Stop(web, true) },
		"newer versions": func() {
			for release := range 7 {
				c.Run(job{Release: release + 1, InGroup: "update { max_parallel = 0 }"})
			}
		},
	} {
		c.Run(web)
		c.Write(state.PutSource(web.Key(), web.Spec(t).ID, &model.Source{Source: "text"}))
		before := kept()
		drop()
		c.CollectGarbage()
		equal(t, "kept before and after "+name, []bool{before, kept()}, "[true false]")
	}
}
