package agic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// Loss is something that the gateway serves now, and that AGIC's next write would take away.
type Loss struct {
	URL string
	// Effect continues a sentence that starts with the URL.
	Effect string
	// Unknown says that the loss could be neither shown nor ruled out.
	Unknown bool
}

func (l Loss) String() string { return l.URL + " " + l.Effect }

// Losses compares the live gateway with what a newly started AGIC would write. Names and authors do not matter.
// The gateway must have been read. claimed is Ingresses that a fix is about to hand to this AGIC.
func (s *Site) Losses(read *snapshot.Snapshot, claimed ...*snapshot.Ingress) []Loss {
	c := s.newComparison(read, claimed)
	for _, listener := range s.TCP {
		if slices.ContainsFunc(listener.Routes, s.leadsSomewhere) {
			c.add(Loss{URL: listener.URL(""), Effect: "goes, with its pool"})
		}
	}
	for _, request := range c.requests() {
		c.compare(request, c.live.Resolve(request))
	}
	c.compareShadowed()
	slices.SortFunc(c.losses, func(a, b Loss) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(c.losses)
}

// comparison holds both sides of a write.
type comparison struct {
	site        *Site
	read        *snapshot.Snapshot
	live, after Routing
	// unread says why the side after the write is not known.
	unread string
	health addressHealth
	losses []Loss
}

func (s *Site) newComparison(read *snapshot.Snapshot, claimed []*snapshot.Ingress) *comparison {
	ingresses := slices.Concat(s.Ingresses, claimed)
	slices.SortFunc(ingresses, func(a, b *snapshot.Ingress) int { return a.Compare(b.Key) })
	after := WantAfterRestart(s.Settings, &read.Kube, ingresses, s.Gateway.Value).Listeners
	for _, listener := range s.Live {
		if s.protected(listener) {
			after = keep(listener, after)
		}
	}
	return &comparison{
		site:   s,
		read:   read,
		live:   NewRouting(s.Live),
		after:  NewRouting(after),
		unread: s.unreadInput(read),
		health: newAddressHealth(read.Health.At(s.GatewayID)),
	}
}

// keep adds a listener that a prohibited target protects. Where AGIC writes the same listener, its own paths win.
func keep(live *Listener, wanted []*Listener) []*Listener {
	kept := *live
	kept.Routes = slices.Clone(live.Routes)
	for i := range kept.Routes {
		kept.Routes[i].Kept = true
	}
	at := slices.IndexFunc(wanted, func(l *Listener) bool { return l.Address() == live.Address() })
	if at < 0 {
		return append(wanted, &kept)
	}
	for _, own := range wanted[at].Routes {
		if i := slices.IndexFunc(kept.Routes, func(r Route) bool { return r.Path == own.Path }); i < 0 {
			kept.Routes = slices.Insert(kept.Routes, len(kept.Routes)-1, own)
		} else if own.Backend != nil {
			kept.Routes[i] = own
		}
	}
	wanted[at].Routes = kept.Routes
	return wanted
}

// unreadInput says why not all that AGIC makes its routing from is known, or is "".
func (s *Site) unreadInput(read *snapshot.Snapshot) string {
	why := cmp.Or(s.Unknown, read.Ingresses.Why(), read.Partial, read.IngressClasses.Why())
	switch {
	case s.OtherInput:
		return "Istio or multi-cluster objects also drive this AGIC"
	case s.Shared:
		return cmp.Or(why, read.Targets.Why())
	}
	return why
}

func (c *comparison) add(loss Loss) { c.losses = append(c.losses, loss) }

// unlisted stands in for a wildcard. No host or path of a real gateway holds it.
const unlisted = "\x00"

var wildcards = strings.NewReplacer("*", unlisted, "?", unlisted)

// requests lists one request for each way in which either side can match.
func (c *comparison) requests() []Request {
	var requests []Request
	seen := map[Request]bool{}
	for _, listener := range slices.Concat(c.live.Listeners, c.after.Listeners) {
		for _, host := range append([]string{"*"}, listener.Hosts...) {
			at := Request{Host: wildcards.Replace(host), Port: listener.Port, Private: listener.Private}
			if seen[at] {
				continue
			}
			seen[at] = true
			for _, at.Path = range samplePaths(c.live.Pick(at), c.after.Pick(at)) {
				requests = append(requests, at)
			}
		}
	}
	return requests
}

func samplePaths(listeners ...*Listener) []string {
	paths := []string{"/" + unlisted}
	for _, listener := range listeners {
		for _, route := range ptr.Deref(listener, Listener{}).Routes {
			paths = append(paths, strings.TrimSuffix(route.Path, "*"), wildcards.Replace(route.Path))
		}
	}
	return text.Set(paths)
}

// compareShadowed judges the routes that go although another takes their requests now: they are erased all the same.
func (c *comparison) compareShadowed() {
	for _, listener := range c.live.Listeners {
		for _, route := range listener.Routes {
			request := Request{Host: unlisted, Port: listener.Port, Private: listener.Private, Path: wildcards.Replace(cmp.Or(route.Path, "/*"))}
			if len(listener.Hosts) > 0 {
				request.Host = wildcards.Replace(listener.Hosts[0])
			}
			if match := (Match{listener, route}); !c.after.Has(match) {
				c.compare(request, match)
			}
		}
	}
}

func (c *comparison) compare(request Request, now Match) {
	if now.Listener == nil || !c.site.leadsSomewhere(now.Route) {
		return
	}
	loss := Loss{URL: now.URL()}
	then := c.after.Resolve(request)
	if c.isCarvedOut(now, then) {
		loss.URL = then.URL()
	}
	if c.unread != "" {
		loss.Effect, loss.Unknown = unknown(c.unread)
	} else {
		loss.Effect, loss.Unknown = c.effect(request, now, then)
	}
	if loss.Effect != "" {
		c.add(loss)
	}
}

func unknown(why string) (effect string, isUnknown bool) { return "may be lost (" + why + ")", true }

// isCarvedOut reports whether a new route takes some of the requests of one that stays.
func (c *comparison) isCarvedOut(now, then Match) bool {
	return then.Listener != nil && c.after.Has(now) && !c.live.Has(then)
}

func (c *comparison) effect(request Request, now, then Match) (effect string, isUnknown bool) {
	if then.Listener == nil {
		return "goes", false
	}
	if now.Listener.HTTPS != then.Listener.HTTPS {
		return text.If(now.Listener.HTTPS, "turns from HTTPS to HTTP", "turns from HTTP to HTTPS"), false
	}

	now, then = c.live.Follow(request, now), c.after.Follow(request, then)
	switch {
	case now.Listener == nil || !c.site.leadsSomewhere(now.Route):
		return "", false
	case then.Kept && then.Pool == now.Pool && then.Redirect == now.Redirect:
		return "", false
	case now.Redirect != "" || then.Listener == nil || then.Backend == nil:
		return "goes", false
	case now.Listener.HTTPS && !then.Listener.HTTPS:
		return "no longer redirects to HTTPS", false
	case then.Listener.UnreadSecret != "" && now.Listener.HTTPS:
		return unknown(then.Listener.UnreadSecret)
	case then.Backend.Unknown != "":
		return unknown(then.Backend.Unknown)
	}
	return c.effectOnPool(now, then)
}

func (c *comparison) effectOnPool(now, then Match) (effect string, isUnknown bool) {
	pool, backend := c.site.Pools.Named(now.Pool).Props, then.Backend
	serving := slices.DeleteFunc(pool.Servers(), c.health.isDown)
	staying := slices.DeleteFunc(slices.Clone(serving), func(address string) bool { return !backend.Has(address) })
	leaving := slices.DeleteFunc(slices.Clone(serving), backend.Has)
	sameService := strings.EqualFold(now.Pool, backend.Pool) || len(staying) > 0
	carvedOut := c.isCarvedOut(now, then)

	switch {
	case len(pool.NICs) > 0:
		return "no longer goes to the machines of pool " + now.Pool, false
	case !c.after.Has(now) && !sameService:
		return "goes", false
	case len(serving) == 0:
		return "", false
	case len(backend.Addresses) == 0:
		return fmt.Sprintf("gets an empty pool, since Service %s has no endpoints", backend.Service), false
	case len(staying) == 0 && !c.hasReadyPod(backend):
		return fmt.Sprintf("gets only pods of Service %s that are not ready", backend.Service), false
	case c.movesToUndeclaredPort(now, backend):
		return fmt.Sprintf("is sent to port %d, which the pods of Service %s do not declare", backend.PodPort, backend.Service), false
	case carvedOut:
		return "", false
	}
	if effect, isUnknown := c.effectOfLeaving(leaving); effect != "" || sameService {
		return effect, isUnknown
	}
	return fmt.Sprintf("moves from pool %s to Service %s", now.Pool, backend.Service), false
}

// effectOfLeaving judges addresses that leave a pool although Azure does not call them dead.
func (c *comparison) effectOfLeaving(addresses []string) (effect string, isUnknown bool) {
	var healthy, unjudged []string
	for _, address := range addresses {
		switch {
		case c.read.PodsAt.Get(address).OK():
		case c.health.up[address]:
			healthy = append(healthy, address)
		default:
			unjudged = append(unjudged, address)
		}
	}
	const mostNamed = 4
	switch {
	case len(healthy) > 0:
		whose := text.If(c.read.PodsAt.Get(healthy[0]).Absent(), "no pod of this cluster", "not known to be of this cluster")
		return fmt.Sprintf("loses %s (healthy, and %s)", text.List(healthy, mostNamed), whose), false
	case len(unjudged) > 0:
		return unknown("the health of " + text.List(unjudged, mostNamed) + " is not known")
	}
	return "", false
}

func (c *comparison) hasReadyPod(backend *Backend) bool {
	subset, _ := PoolSubset(c.read.EndpointsOf(backend.Service).Value, backend.PodPort)
	return len(subset.Ready) > 0
}

// movesToUndeclaredPort reports whether the same pods would be asked on another port, with no sign that they listen there.
func (c *comparison) movesToUndeclaredPort(now Match, backend *Backend) bool {
	port := c.site.HTTPSettings.Named(now.Settings).Props.Port
	if port == backend.PodPort || !slices.ContainsFunc(c.site.Pools.Named(now.Pool).Props.Servers(), backend.Has) {
		return false
	}
	return !slices.ContainsFunc(c.read.PodsOf(backend.Service).Value, func(pod *snapshot.Pod) bool {
		return pod.Declares(backend.PodPort)
	})
}

// leadsSomewhere tells a route from a placeholder.
func (s *Site) leadsSomewhere(route Route) bool {
	pool := s.Pools.Named(route.Pool).Props
	return route.Redirect != "" || len(pool.Addresses)+len(pool.NICs) > 0
}

// Strays lists the addresses in the gateway's pools that no Service of AGIC's Ingresses has in that pool.
func (s *Site) Strays() []string {
	wanted := map[string]*Backend{}
	for _, backend := range s.Wanted.Backends {
		wanted[strings.ToLower(backend.Pool)] = backend
	}
	var strays []string
	for name, pool := range s.Pools {
		for _, address := range pool.Props.Addresses {
			if backend := wanted[name]; backend == nil || !backend.Has(address.IP) {
				strays = append(strays, address.IP)
			}
		}
	}
	return text.Set(strays)
}
