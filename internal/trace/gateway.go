package trace

import (
	"cmp"
	"fmt"
	"slices"

	"aksdoctor/internal/doctor"

	"k8s.io/utils/ptr"

	"aksdoctor/checks"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// siteFor finds the gateway that names the host or has it as its address, or else one that takes any host.
func (t *tracer) siteFor(byName bool) *agic.Site {
	for _, site := range t.All.Sites {
		listeners := site.Wanted.Listeners
		for _, pair := range site.Foreign {
			listeners = append(slices.Clip(listeners), pair.Listener)
		}
		if site.Shared {
			listeners = slices.Concat(listeners, site.Live)
		}
		if slices.ContainsFunc(listeners, func(l *agic.Listener) bool { return l.Accepts(t.host) && byName == (len(l.Hosts) > 0) }) ||
			site.Address(t.Snapshot, false) == t.host || site.Address(t.Snapshot, true) == t.host {
			return site
		}
	}
	return nil
}

func (t *tracer) throughGateway(site *agic.Site) {
	own := test(func(f *checks.Finding) bool { return f.Site == nil || f.Site == site })
	onPublic := func(l *agic.Listener) bool { return l.Accepts(t.host) && !l.Private && l.Port == t.port }
	onPrivate := func(l *agic.Listener) bool { return l.Accepts(t.host) && l.Private }
	private := site.Address(t.Snapshot, true) == t.host || !slices.ContainsFunc(site.Wanted.Listeners, onPublic) && slices.ContainsFunc(slices.Concat(site.Wanted.Listeners, site.Live), onPrivate)
	name := "gateway " + site.GatewayID.Name()
	switch gateway := site.Gateway; {
	case gateway.Unknown():
		t.hop("Frontend", Unknown, gateway.Why(), nil)
	case gateway.Absent():
		t.hop("Frontend", Broken, name+" does not exist", of("gateway-missing").and(own))
	case gateway.Value.Stopped():
		t.hop("Frontend", Broken, name+" is stopped", of("gateway-stopped").and(own))
	default:
		t.Addresses = text.Set([]string{site.Address(t.Snapshot, private)})
		t.hop("Frontend", OK, fmt.Sprintf("%s, %s address %s", name, text.If(private, "private", "public"), site.Address(t.Snapshot, private)), nil)
		t.onGateway(site, private, own)
	}
	// The Ingress's own backend is worth seeing even where the gateway does not lead to it.
	if route := t.wantedRoute(site, private); route.Backend != nil {
		t.service = route.Backend.Service
		t.toPods(route.Backend.Port)
	}
}

func (t *tracer) otherPorts(site *agic.Site) string {
	var ports []string
	for _, listener := range site.Live {
		if len(listener.Hosts) > 0 && listener.Accepts(t.host) {
			ports = append(ports, fmt.Sprint(listener.Port))
		}
	}
	return text.If(len(ports) > 0, ", only on "+text.List(text.Set(ports), 4), "")
}

func (t *tracer) wantedRoute(site *agic.Site, private bool) agic.Route {
	if listener := t.pick(site.Wanted.Listeners, private); listener != nil {
		route, _ := listener.Route(t.path)
		return route
	}
	return agic.Route{}
}

func (t *tracer) onGateway(site *agic.Site, private bool, own test) {
	toClients := own.and(func(f *checks.Finding) bool {
		return len(f.Services) == 0 && (len(f.Ports) > 0 || f.Check == "network-route-invalid")
	})
	t.judged("NSG", fmt.Sprintf("clients may reach port %d", t.port), toClients, "network-nsg-blocks", "network-route-invalid")
	lost := test(func(f *checks.Finding) bool {
		return own(f) && (f.Check == "gateway-config-overwritten" || whyLeftOut(f))
	})
	wanted, live := t.pick(site.Wanted.Listeners, private), t.pick(site.Live, private)
	switch {
	case live == nil || len(live.Routes) == 0:
		t.hop("Listener", Broken, fmt.Sprintf("no listener takes %s on port %d%s", t.host, t.port, t.otherPorts(site)), func(f *checks.Finding) bool {
			return lost(f) && (wanted != nil || whyLeftOut(f)) || f.Check == "ingress-tls-invalid"
		})
		return
	case wanted != nil && !slices.ContainsFunc(site.Live, func(l *agic.Listener) bool { return l.Address() == wanted.Address() }):
		t.hop("Listener", Broken, "the listener for "+t.host+" is gone, and "+live.Name+" takes the request", lost)
		return
	case live.HTTPS != t.https:
		t.hop("Listener", Broken, "port "+fmt.Sprint(t.port)+" speaks the other protocol: "+live.URL(""), lost)
		return
	}
	t.hop("Listener", OK, live.URL("")+"  "+live.Name, nil)
	route, _ := live.Route(t.path)
	intended := t.wantedRoute(site, private)
	if intended.Backend != nil {
		t.service = intended.Backend.Service
	}
	if t.https {
		t.certificate(ptr.Deref(intended.Backend, agic.Backend{Ingress: &snapshot.Ingress{}}).Ingress, live.Certificate+" on the gateway, whose contents are not read")
	}
	rule := "path " + cmp.Or(route.Path, "/* (the default)")
	switch {
	case route.Redirect != "" && !t.https && intended.Redirect != "":
		t.hop("Rule", OK, rule+" redirects to HTTPS, which is traced next", nil)
		t.https, t.port, t.service = true, 443, snapshot.Key{}
		t.onGateway(site, private, own)
	case route.Redirect != "":
		t.hop("Rule", OK, rule+" redirects, by "+route.Redirect, nil)
	case slices.ContainsFunc(site.Routes, func(p agic.Pair) bool {
		return p.Listener == wanted && p.Wanted.Path == intended.Path && p.Standing == agic.Gone
	}):
		t.hop("Rule", Broken, "the rule of Ingress "+intended.Backend.Ingress.Key.String()+" is gone, and the request goes to "+route.Pool, lost)
	default:
		t.hop("Rule", OK, rule+" goes to "+route.Pool, nil)
		t.pool(site, route, intended, own)
	}
}

func (t *tracer) pool(site *agic.Site, route, intended agic.Route, own test) {
	pool := site.Pools.Named(route.Pool).Props
	servers := pool.Servers()
	stale := of("gateway-pool-stale").and(own)
	switch {
	case len(servers)+len(pool.NICs) == 0 && intended.Backend == nil:
		t.hop("Pool", Broken, "no Ingress has a path for "+t.path+", so the gateway answers 502", whyLeftOut)
		return
	case len(servers)+len(pool.NICs) == 0:
		t.hop("Pool", Broken, route.Pool+" is empty, so the gateway answers 502", func(f *checks.Finding) bool { return backendChecks(f) || stale(f) })
		return
	case intended.Backend == nil:
		t.hop("Pool", OK, "a hand-made pool, whose servers are not traced: "+text.List(servers, 4), nil)
		return
	case t.find(stale) != nil && !slices.ContainsFunc(servers, func(s string) bool { return slices.Contains(intended.Backend.Addresses, s) }):
		t.hop("Pool", Broken, "none of its addresses is a pod any more: "+text.List(servers, 4), stale)
	case t.find(stale) != nil:
		t.hop("Pool", Warning, "its addresses are out of date: "+text.List(servers, 4), stale)
	default:
		t.hop("Pool", OK, text.List(servers, 4), nil)
	}
	t.judged("Network", "nothing that can be read keeps the gateway from the pods", own.and(func(f *checks.Finding) bool { return len(f.Services) > 0 }),
		"network-nsg-blocks", "network-route-invalid", "network-pod-routes-missing", "network-peering-missing", "network-subnet-invalid", "network-policy-blocks")
	t.probes(site, route, intended.Backend.Probe)
}

func whyProbesFail(f *checks.Finding) bool {
	return backendChecks(f) || f.Check == doctor.HealthCheck || f.Check == "gateway-pool-stale"
}

func (t *tracer) probes(site *agic.Site, route agic.Route, probe agic.Probe) {
	health := t.Health.At(site.GatewayID)
	up, down := agic.NewVerdicts(health.Value).Tally(route)
	switch detail := fmt.Sprintf("%s passes on %d of %s", probe.Path, up, text.Count(up+down, "server")); {
	case up+down == 0:
		t.hop("Probe", Unknown, cmp.Or(health.Why(), "the gateway gave no verdict"), nil)
	case down == 0:
		t.hop("Probe", OK, detail, nil)
	case up > 0:
		t.hop("Probe", Warning, detail, whyProbesFail)
	default:
		t.hop("Probe", Broken, detail, whyProbesFail)
	}
}

func (t *tracer) pick(listeners []*agic.Listener, private bool) *agic.Listener {
	return agic.NewRouting(listeners).Pick(agic.Request{Host: t.host, Port: t.port, Private: private})
}
