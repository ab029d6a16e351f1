package agic

import (
	"cmp"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// Site is one AGIC with its gateway and Ingresses: what is wanted, what is live, and how they differ.
type Site struct {
	*Install
	Gateway      snapshot.Read[*arm.Gateway]
	Ingresses    []*snapshot.Ingress
	Targets      Targets
	Wanted       Config
	Live, TCP    []*Listener
	Pools        arm.Parts[arm.BackendPool]
	HTTPSettings arm.Parts[arm.HTTPSettings]
	Write        Write

	// Routes pairs each wanted route with the gateway's.
	Routes []Pair
	// Foreign are hand-made routes that lead somewhere, and that no prohibited target protects.
	Foreign []Pair
}

// Standing is how a wanted route stands on the gateway.
type Standing int

// The standings.
const (
	Unread Standing = iota
	InStep
	Gone  // the listener, the rule or the pool is not there
	Stale // the route is there, with other addresses
)

// Pair is a route as wanted and as live. Either side may be empty.
type Pair struct {
	Listener     *Listener
	Wanted, Live Route
	Standing     Standing
	// Servers is what the live route's pool holds, sorted.
	Servers []string
}

// URL shows the route as a person would type it.
func (p Pair) URL() string { return p.Listener.URL(cmp.Or(p.Wanted.Path, p.Live.Path)) }

// Analyze builds a Site for each AGIC.
func Analyze(s *snapshot.Snapshot) []*Site {
	var sites []*Site
	for _, install := range Find(s) {
		sites = append(sites, NewSite(s, install))
	}
	return sites
}

// NewSite compares one AGIC's Ingresses with its gateway.
func NewSite(s *snapshot.Snapshot, install *Install) *Site {
	site := &Site{Install: install, Gateway: install.Gateway(s), Targets: install.Targets(&s.Kube), Write: LastWrite(install.Deployment.Value)}
	for _, ingress := range s.Ingresses.Value {
		routes := len(ingress.Rules) == 0 || slices.ContainsFunc(ingress.Rules, func(r snapshot.Rule) bool { return len(r.Paths) > 0 })
		if routes && install.Unknown == "" && install.Claims(ingress, s.IngressClasses) {
			site.Ingresses = append(site.Ingresses, ingress)
		}
	}
	site.Wanted = Want(install.Settings, &s.Kube, site.Ingresses, site.Gateway.Value)
	if site.Gateway.OK() {
		gateway := site.Gateway.Value
		site.Live, site.TCP = Live(gateway), LiveTCP(gateway)
		site.Pools, site.HTTPSettings = arm.Index(gateway.Pools), arm.Index(gateway.Settings)
	}
	site.pair()
	site.findForeign()
	return site
}

func (s *Site) pair() {

	live, secure := map[place]Route{}, map[string]bool{}
	for _, l := range s.Live {
		address := l.Address()
		secure[address] = l.HTTPS
		for _, route := range l.Routes {
			live[place{address, route.Path}] = route
		}
	}
	for _, l := range s.Wanted.Listeners {
		address := l.Address()
		for _, wanted := range l.Routes {
			if wanted.Backend == nil {
				continue
			}
			route, found := live[place{address, wanted.Path}]
			pair := Pair{Listener: l, Wanted: wanted, Live: route, Servers: text.Set(s.Pools.Named(route.Pool).Props.Servers())}
			if s.Gateway.OK() && (!found || secure[address] != l.HTTPS) {
				pair.Standing = Gone
			} else if s.Gateway.OK() {
				pair.Standing = s.match(pair)
			}
			s.Routes = append(s.Routes, pair)
		}
	}
}

func (s *Site) match(p Pair) Standing {
	backend, empty := p.Wanted.Backend, Names(s.Prefix).DefaultPool()
	samePool := strings.EqualFold(p.Live.Pool, p.Wanted.Pool) && s.Pools.Named(p.Live.Pool).Name != ""
	switch {
	case p.Wanted.Redirect != "" && p.Live.Redirect != "":
		return InStep
	case p.Wanted.Redirect != "" || p.Live.Redirect != "" || !IsPool(p.Live.Pool):
		return Gone
	case backend.Unknown != "":
		return Unread
	case samePool && slices.Equal(p.Servers, backend.Addresses):
		return InStep
	case samePool || p.Live.Pool == empty || p.Wanted.Pool == empty:
		return Stale
	}
	return Gone
}

func (s *Site) findForeign() {
	for _, l := range slices.Concat(s.Live, s.TCP) {
		for _, route := range l.Routes {
			own := IsListener(l.Name) && targetName.MatchString(route.Pool+route.Redirect) && (route.Path == "" || pathRuleName.MatchString(route.Name))
			if !own && s.leadsSomewhere(route) && !s.protected(l) {
				s.Foreign = append(s.Foreign, Pair{Listener: l, Live: route, Servers: s.Pools.Named(route.Pool).Props.Servers()})
			}
		}
	}
}

// protected reports whether a target covers any route of a live HTTP listener: AGIC then keeps its whole rule.
func (s *Site) protected(l *Listener) bool {
	covered := func(r Route) bool {
		return slices.ContainsFunc(append([]string{""}, l.Hosts...), func(host string) bool {
			_, ok := s.Targets.Covering(host, r.Path)
			return ok
		})
	}
	return len(s.Targets) > 0 && !l.TCP && slices.ContainsFunc(l.Routes, covered)
}

// Differing lists the routes that stand as m on the gateway.
func (s *Site) Differing(m Standing) []Pair {
	return slices.DeleteFunc(slices.Clone(s.Routes), func(p Pair) bool { return p.Standing != m })
}

// Hosts lists the hosts of the site's Ingresses.
func (s *Site) Hosts() []string {
	var hosts []string
	for _, ingress := range s.Ingresses {
		hosts = append(hosts, ingress.Hosts()...)
	}
	return text.Set(hosts)
}

// Address is the gateway's private or public address, or "".
func (s *Site) Address(read *snapshot.Snapshot, private bool) string {
	if !s.Gateway.OK() {
		return ""
	}
	frontend, _ := s.Gateway.Value.Frontend(private)
	if ip := read.PublicIPs.At(frontend.PublicIP.ID); ip.OK() {
		return ip.Value.Address
	}
	return frontend.PrivateIP
}

// SubnetID is the gateway's subnet, or the one that AGIC would create it in.
func (s *Site) SubnetID() arm.ID {
	if s.Gateway.OK() {
		return s.Gateway.Value.Subnet()
	}
	return s.Subnet
}
