package httpapi

import (
	"net"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"holdfast/internal/version"
)

// A node answers as a cluster of one, which it leads.

// leaderAddress has port 0, since nothing listens there for other servers.
func (a *API) leaderAddress() string { return net.JoinHostPort(a.Node.Description().IP, "0") }

func (a *API) leader(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, a.State.Revision(), a.leaderAddress())
}

func (a *API) peers(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, a.State.Revision(), []string{a.leaderAddress()})
}

func (a *API) regions(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, a.State.Revision(), []string{a.Node.Description().Region})
}

func (a *API) members(w http.ResponseWriter, _ *http.Request) error {
	self := a.Node.Description()
	return reply(w, a.State.Revision(), api.ServerMembers{
		ServerName: self.Name, ServerRegion: self.Region, ServerDC: self.Datacenter,
		Members: []*api.AgentMember{{
			Name: self.Name + "." + self.Region, Addr: self.IP, Status: "alive",
			Tags: map[string]string{"id": self.ID, "region": self.Region, "dc": self.Datacenter, "build": version.Number, "port": "0"},
		}},
	})
}
