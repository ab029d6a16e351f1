package agic

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

// Probes is a gateway's backend health.
type Probes struct {
	// Reached says, for each address with a verdict, whether the server spoke to the probe at all.
	Reached map[string]bool

	byRoute  map[string][]arm.ServerHealth
	up, down map[string]bool
}

// NewProbes indexes backend health.
func NewProbes(servers []arm.ServerHealth) Probes {
	p := Probes{map[string]bool{}, map[string][]arm.ServerHealth{}, map[string]bool{}, map[string]bool{}}
	for _, server := range servers {
		key, address := Route{Pool: server.Pool, Settings: server.Settings}.Probed(), server.Address
		p.byRoute[key] = append(p.byRoute[key], server)
		p.up[address], p.down[address] = p.up[address] || server.Up(), p.down[address] || server.Down()
		if server.Up() || server.Down() {
			p.Reached[address] = p.Reached[address] || server.Up() || Answered(server.Log)
		}
	}
	return p
}

// ReceivedStatus picks the status out of a probe's log.
var ReceivedStatus = regexp.MustCompile(`(?i)received[^.\d]*([1-5]\d\d)\b`)

// Answered reports whether the server spoke to the probe, so that the network between them works.
func Answered(log string) bool {
	return ReceivedStatus.MatchString(log) || text.ContainsAny(log, "did not match the probe", "Common Name", "certificate")
}

// Probed is the same for routes that the gateway probes as one.
func (r Route) Probed() string { return strings.ToLower(r.Pool + " " + r.Settings) }

// Of lists the verdicts on a live route's servers.
func (p Probes) Of(route Route) []arm.ServerHealth { return p.byRoute[route.Probed()] }

// Tally counts the servers of a live route whose probe passes and fails.
func (p Probes) Tally(route Route) (up, down int) {
	for _, server := range p.Of(route) {
		if server.Up() {
			up++
		} else if server.Down() {
			down++
		}
	}
	return up, down
}

// IsDead reports whether an address fails a probe and passes none.
func (p Probes) IsDead(address string) bool { return p.down[address] && !p.up[address] }

// HasVerdict reports whether Azure got a verdict from the gateway, which takes its management ports.
func (p Probes) HasVerdict() bool { return len(p.Reached) > 0 }

// ReachAny reports whether any server spoke to its probe.
func (p Probes) ReachAny() bool { return slices.Contains(slices.Collect(maps.Values(p.Reached)), true) }

// HasProbedServers reports whether backend health has anything to say about a gateway.
func HasProbedServers(gateway *arm.AppGateway) bool {
	pools := arm.Index(gateway.Pools)
	return slices.ContainsFunc(Live(gateway), func(l *Listener) bool {
		return slices.ContainsFunc(l.Routes, func(r Route) bool { return len(pools.Named(r.Pool).Props.Addresses) > 0 })
	})
}
