package node

import (
	"holdfast/internal/config"
	"holdfast/internal/lifecycle"
	"holdfast/internal/model"
)

// setup is what a reload replaces. It is never changed in place.
type setup struct {
	config config.Config
	self   *model.Node
}

// Reconfigure makes later runs use another config and description, and touches no running task.
// The data folder and the node's ID stay as they are. The caller must not change self afterwards.
func (n *Node) Reconfigure(config config.Config, self *model.Node) {
	n.setup.Store(&setup{config: config, self: self})
	n.post(func() {
		for _, a := range n.allocs {
			a.policy = n.policyFor(a)
		}
	})
}

// Description is what the node says of itself now. It is safe to call from anywhere, and must not be changed.
func (n *Node) Description() *model.Node { return n.setup.Load().self }

// CurrentConfig is the config that the next run will get. It is safe to call from anywhere.
func (n *Node) CurrentConfig() config.Config { return n.setup.Load().config }

func (n *Node) policyFor(a *allocation) lifecycle.Policy {
	return lifecycle.NewPolicy(a.Spec.Job, a.taskGroup(), n.CurrentConfig().MaxKillTimeout)
}
