package model

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// Verb says what an Act did.
type Verb string

// These make a version of a job.
const (
	VerbRun        Verb = "run"
	VerbStart      Verb = "start"
	VerbRevert     Verb = "revert"
	VerbScale      Verb = "scale"
	VerbDispatch   Verb = "dispatch"
	VerbForce      Verb = "periodic force"
	VerbLaunch     Verb = "periodic launch"
	VerbAutoRevert Verb = "auto-revert"
)

// These make no version.
const (
	VerbStop      Verb = "stop"
	VerbPurge     Verb = "purge"
	VerbPromote   Verb = "promote"
	VerbFail      Verb = "fail"
	VerbStopAlloc Verb = "alloc stop"
)

// MakesVersion reports whether such an act gives its job a new version.
func (v Verb) MakesVersion() bool {
	return !slices.Contains([]Verb{VerbStop, VerbPurge, VerbPromote, VerbFail, VerbStopAlloc}, v)
}

// ByScheduler is the By of what holdfast does unasked.
const ByScheduler = "the scheduler"

// Act is something that was done to a job, with who did it and when. The API shows each as an evaluation.
type Act struct {
	ID   string
	Verb Verb
	// Detail completes the verb, as in: to version 3.
	Detail string `json:",omitempty"`
	// By is empty for a version that was stored without it.
	By string `json:",omitempty"`
	At time.Time
	// Version is the version of the job that the act made, or else found.
	Version uint64
	// Revision is later than all that the act found in the store, and no later than its own write.
	Revision uint64 `json:",omitempty"`
}

// DerivedID makes a UUID that is the same for the same parts.
func DerivedID(parts ...string) string {
	return uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%q", parts)).String()
}

// VersionActID is the ID of the act that made a version.
func VersionActID(incarnation string, version uint64) string {
	return DerivedID(incarnation, strconv.FormatUint(version, 10))
}

// StopActID is the ID of an allocation's StopAct.
func StopActID(allocID string) string { return DerivedID(allocID, string(VerbStopAlloc)) }

// NextActID is the ID that the deployment's next act will have.
func (d *Deployment) NextActID() string { return DerivedID(d.ID, strconv.Itoa(len(d.Acts))) }

// Besides these, the acts that made the kept versions stay.
const maxActs = 20

// WithAct returns the job with a record of what has just been done to it. It sets the act's ID and Version.
func (j *Job) WithAct(act Act) *Job {
	act.Version = j.Current().Number
	if act.ID = VersionActID(j.Incarnation, act.Version); !act.Verb.MakesVersion() {
		act.ID = DerivedID(act.ID, string(act.Verb))
		if last := j.LastAct(); last.Verb == act.Verb && last.Version == act.Version {
			act.ID = DerivedID(last.ID, "again")
		}
	}
	next := *j
	next.Acts = append(slices.Clone(j.Acts), act)
	if len(next.Acts) > maxActs {
		oldest := slices.IndexFunc(next.Acts, func(act Act) bool {
			_, kept := j.Version(act.Version)
			return !kept || !act.Verb.MakesVersion()
		})
		next.Acts = slices.Delete(next.Acts, oldest, oldest+1)
	}
	return &next
}

// History returns the job's acts, oldest first, with one for each kept version even if none was stored.
func (j *Job) History() []Act {
	var unrecorded []Act
	for _, version := range j.Versions {
		id := VersionActID(j.Incarnation, version.Number)
		if !slices.ContainsFunc(j.Acts, func(act Act) bool { return act.ID == id }) {
			unrecorded = append(unrecorded, Act{ID: id, Verb: VerbRun, At: version.Submitted, Version: version.Number})
		}
	}
	return append(unrecorded, j.Acts...)
}

// LastAct returns the latest of the job's History.
func (j *Job) LastAct() Act {
	history := j.History()
	return history[len(history)-1]
}
