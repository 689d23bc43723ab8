package wire

import "github.com/hashicorp/nomad/api"

// Durability is part of the answer to an order that is carried out even if it cannot be stored.
type Durability struct {
	// NotDurable is empty if the order was stored, and else says why not.
	NotDurable string `json:",omitempty"`
}

// JobStopped answers the stop of a job.
type JobStopped struct {
	api.JobDeregisterResponse
	Durability
}

// AllocStopped answers the stop of an allocation.
type AllocStopped struct {
	api.AllocStopResponse
	Durability
}

// DrainUpdated answers the start or end of a drain.
type DrainUpdated struct {
	api.NodeDrainUpdateResponse
	Durability
}
