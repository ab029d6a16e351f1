package checks

import (
	"fmt"
	"slices"
	"time"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// settleTime is how long a pool may lag behind a pod that began or ended.
const settleTime = 10 * time.Minute

const poolStaleID = "gateway-pool-stale"

var gatewayPoolStale = &Check{Doc{
	ID: poolStaleID, Hop: Gateway, Title: "The gateway's pools hold the pods' addresses",
	Reads: "Each pool beside its Service's Endpoints, backend health, and when the Service's pods last changed.",
	Means: "A pool holds other addresses than the Endpoints. If none of its addresses is alive, that is an error at once. Anything less is under way while the gateway is Updating, and for ten minutes after a pod began or ended.",
	Fix:   "Restarts AGIC.",
}, func(p *Pass) {
	for _, site := range p.routed() {
		busy := site.Gateway.Value.State.Busy() || p.justStarted(site)
		var stale, settling []agic.Pair
		dead := false
		for _, pair := range site.Routes {
			switch backend := pair.Wanted.Backend; {
			case p.unknown(backend.Unknown) || pair.Standing != agic.Stale:
			case p.isDead(site, pair):
				stale, dead = append(stale, pair), true
			case busy || p.moving(backend):
				settling = append(settling, pair)
			default:
				stale = append(stale, pair)
			}
		}
		if len(settling) > 0 {
			f := stalePools(site, settling)
			f.Detail = "settling"
			p.report(f.pending(fmt.Sprintf("Gateway %s is catching up with the pods of %s", site.GatewayID.Name(), brief(names(f.Services, snapshot.Key.String)))))
		}
		if len(stale) == 0 {
			continue
		}
		f := stalePools(site, stale)
		f.because, f.isOutage = []effect{notSyncing(site)}, dead
		if dead {
			f.Summary += ", and answers 502"
		}
		if busy {
			f.Advice = "A write of the gateway is under way. If it does not mend this, check again for a fix."
		} else {
			f.Fix = restart(site, nil)
		}
		p.report(f)
	}
}}

func stalePools(site *agic.Site, pairs []agic.Pair) Finding {
	f := Finding{Subject: onAzure(site.GatewayID), Site: site, Severity: Error, Hosts: hostsOf(pairs)}
	for _, pair := range pairs {
		backend := pair.Wanted.Backend
		f.Services = append(f.Services, backend.Service)
		f.Evidence = append(f.Evidence, fmt.Sprintf("pool %s of Service %s%s%s", backend.Pool, backend.Service,
			quoted("; no longer its pods", text.List(without(pair.Servers, backend.Addresses), mostLines)),
			quoted("; pods left out", text.List(without(backend.Addresses, pair.Servers), mostLines))))
	}
	pools := text.Set(f.Evidence)
	f.Summary, f.Evidence = fmt.Sprintf("Gateway %s has %s", site.GatewayID.Name(), text.Count(len(pools), "stale pool")), capped(pools)
	return f
}

// isDead reports whether a Service has a ready pod, and its live pool has no address that can answer.
func (p *Pass) isDead(site *agic.Site, pair agic.Pair) bool {
	backend := pair.Wanted.Backend
	subset, _ := agic.PoolSubset(p.EndpointsOf(backend.Service).Value, backend.PodPort)
	if len(subset.Ready) == 0 {
		return false
	}
	if len(pair.Servers) == 0 { // a first pod takes a write or two to arrive
		return slices.ContainsFunc(p.PodsOf(backend.Service).Value, func(pod *snapshot.Pod) bool {
			return pod.Ready && !p.recent(pod.Moved, 2*time.Minute)
		})
	}
	if up, down := p.probes[site].verdicts.Tally(pair.Live); up+down > 0 {
		return up == 0 && down >= len(pair.Servers)
	}
	return !slices.ContainsFunc(pair.Servers, func(address string) bool {
		return backend.Has(address) || !p.PodsAt.Get(address).Absent()
	})
}

// moving reports whether a backend has changed too lately for the gateway to be judged.
func (p *Pass) moving(backend *agic.Backend) bool {
	pods, endpoints := p.PodsOf(backend.Service), p.EndpointsOf(backend.Service)
	podMoved := slices.ContainsFunc(pods.Value, func(pod *snapshot.Pod) bool { return p.recent(pod.Moved, settleTime) })
	endpointsMoved := endpoints.OK() && p.recent(endpoints.Value.Changed, settleTime)
	return p.unknown(pods.Why()) || p.recent(backend.Ingress.Changed, time.Minute) || endpointsMoved || podMoved
}
