package agic

import (
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
)

// Verdicts is a gateway's backend health, by pool and HTTP settings.
type Verdicts map[string][]arm.ServerHealth

// NewVerdicts indexes backend health.
func NewVerdicts(servers []arm.ServerHealth) Verdicts {
	verdicts := Verdicts{}
	for _, server := range servers {
		key := Route{Pool: server.Pool, Settings: server.Settings}.Probed()
		verdicts[key] = append(verdicts[key], server)
	}
	return verdicts
}

// Probed is the same for routes that the gateway probes as one.
func (r Route) Probed() string { return strings.ToLower(r.Pool + " " + r.Settings) }

// Tally counts the servers of a live route whose probe passes and fails.
func (v Verdicts) Tally(route Route) (up, down int) {
	for _, server := range v[route.Probed()] {
		if server.Up() {
			up++
		} else if server.Down() {
			down++
		}
	}
	return up, down
}

// addressHealth is backend health by address. One that passes any probe is alive.
type addressHealth struct{ up, down map[string]bool }

func newAddressHealth(servers snapshot.Read[[]arm.ServerHealth]) addressHealth {
	health := addressHealth{map[string]bool{}, map[string]bool{}}
	for _, server := range servers.Value {
		health.up[server.Address] = health.up[server.Address] || server.Up()
		health.down[server.Address] = health.down[server.Address] || server.Down()
	}
	return health
}

func (h addressHealth) isDown(address string) bool { return h.down[address] && !h.up[address] }

// HasProbedServers reports whether backend health has anything to say about a gateway.
func HasProbedServers(gateway *arm.Gateway) bool {
	pools := arm.Index(gateway.Pools)
	return slices.ContainsFunc(Live(gateway), func(l *Listener) bool {
		return slices.ContainsFunc(l.Routes, func(r Route) bool { return len(pools.Named(r.Pool).Props.Addresses) > 0 })
	})
}
