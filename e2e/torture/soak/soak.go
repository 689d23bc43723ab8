package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"holdfast/e2e/torture/site"
	"holdfast/internal/promises"
	"holdfast/internal/wire"
)

const (
	notesDir = "/dev/shm/soak"
	parentID = "parent"
	// A round is two jobs with a count, one whose tasks each fail once, and some dispatched children.
	// The agent keeps the last 1,000 children, so there must be more than that in the first half.
	plainCount, flakyCount, children = 105, 5, 30
	runsPerRound                     = 2*plainCount + 2*flakyCount + children
	roundsPerSample                  = 4

	failOnce = `[ -e "$NOMAD_TASK_DIR/tried" ] && leave 0; : >"$NOMAD_TASK_DIR/tried"; leave 1`
)

// soak never purges a job or asks for a collection: what has ended is left to the agent's own limits.
func soak(ctx context.Context, runs int, limit time.Duration) error {
	client, err := api.NewClient(&api.Config{Address: "unix://" + site.Socket})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(notesDir, 0o700); err != nil {
		return err
	}
	parent := site.Job{ID: parentID, Batch: true, Body: site.AtOnce, Edit: func(job *api.Job) { job.ParameterizedJob = &api.ParameterizedJobConfig{} }}
	if _, _, err := client.Jobs().Register(parent.Spec(filepath.Join(notesDir, "${NOMAD_ALLOC_ID}")), nil); err != nil {
		return err
	}
	meter, err := newMeter(ctx)
	if err != nil {
		return err
	}
	var samples []sample
	began, done := time.Now(), 0
	for round := 1; done < runs && time.Since(began) < limit; round++ {
		if err := runRound(ctx, client, round); err != nil {
			return fmt.Errorf("after %d runs: %w", done, err)
		}
		done += runsPerRound
		if round%roundsPerSample == 0 {
			s, err := meter.sample(done)
			if err != nil {
				return err
			}
			samples = append(samples, s)
			fmt.Println(time.Since(began).Round(time.Second), s)
		}
	}
	if late, err := os.ReadDir(notesDir); err != nil || len(late) > 0 {
		return errors.Join(err, fmt.Errorf("these ran again after their jobs had ended: %v", late))
	}
	fmt.Printf("%d runs, each exactly once, in %s\n%s\n", done, time.Since(began).Round(time.Second), meter.cpu(done))
	return judge(os.Stdout, samples)
}

func runRound(ctx context.Context, client *api.Client, round int) error {
	jobs := []site.Job{
		{ID: "a", Version: round, Count: plainCount, Body: site.AtOnce},
		{ID: "b", Version: round, Count: plainCount, Body: site.AtOnce},
		{ID: "flaky", Version: round, Count: flakyCount, Body: failOnce},
	}
	jobs = append(jobs, make([]site.Job, children)...)
	ctx, cancel := context.WithTimeout(ctx, site.Patience)
	defer cancel()
	var all errgroup.Group
	for _, job := range jobs {
		all.Go(func() (err error) {
			if job.Batch = true; job.ID != "" {
				_, _, err = client.Jobs().Register(job.Spec(filepath.Join(notesDir, "${NOMAD_ALLOC_ID}")), nil)
			} else if child, _, failed := client.Jobs().Dispatch(parentID, nil, nil, "", nil); failed == nil {
				job.ID = child.DispatchedJobID
			} else {
				err = failed
			}
			if err == nil {
				err = seeThrough(ctx, client, job)
			}
			return err
		})
	}
	return all.Wait()
}

// seeThrough waits for a job's end, and compares its tasks' notes with what was asked for and what the agent says.
func seeThrough(ctx context.Context, client *api.Client, job site.Job) error {
	var detail wire.JobDetail
	for index := uint64(0); !detail.Settled || detail.Outcome == ""; time.Sleep(100 * time.Millisecond) {
		meta, err := client.Raw().Query(wire.JobPath+url.PathEscape(job.ID), &detail, (&api.QueryOptions{WaitIndex: index}).WithContext(ctx))
		if err != nil {
			return fmt.Errorf("cannot wait for %s: %w", job.ID, err)
		}
		index = meta.LastIndex
	}
	var allocs []wire.AllocationStub
	if _, err := client.Raw().Query("/v1/job/"+url.PathEscape(job.ID)+"/allocations", &allocs, nil); err != nil {
		return err
	}
	allocs = slices.DeleteFunc(allocs, func(alloc wire.AllocationStub) bool { return !alloc.Holdfast.Current })
	var checker promises.Checker
	checker.Observe(0, promises.Submitted{Job: job.Promised()})
	checker.Observe(0, promises.Answered{})
	launches := 0
	for _, alloc := range allocs {
		file := filepath.Join(notesDir, alloc.ID) // a file that no allocation claims is found at the end
		text, err := os.ReadFile(file)
		if err := errors.Join(err, os.Remove(file)); err != nil {
			return err
		}
		for _, note := range site.ParseNotes(string(text)) {
			if checker.Observe(0, note.Fact()); note.What == "exit" {
				checker.Observe(0, promises.Gone{Run: note.Run})
			} else {
				launches++
			}
		}
	}
	for _, claim := range site.Claims(allocs, 0) {
		checker.Observe(0, claim)
	}
	checker.Observe(0, promises.Rest{})
	want := max(job.Count, 1)
	if job.Body == failOnce {
		want *= 2
	}
	if violations := checker.Violations(); len(violations) > 0 || launches != want || detail.Outcome != "succeeded" {
		return fmt.Errorf("job %s is called %s after %d launches, of which %d were due: %v", job.ID, detail.Outcome, launches, want, violations)
	}
	return nil
}
