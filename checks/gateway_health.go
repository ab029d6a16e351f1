package checks

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// probes is what the gateway's backend health says about each address.
type probes struct {
	reached, cutOff map[string]bool
	verdicts        agic.Verdicts
}

func newProbes(servers []arm.ServerHealth) probes {
	p := probes{map[string]bool{}, map[string]bool{}, agic.NewVerdicts(servers)}
	for _, server := range servers {
		if server.Up() || server.Down() && answered(server.Log) {
			p.reached[server.Address] = true
		} else if server.Down() {
			p.cutOff[server.Address] = true
		}
	}
	return p
}

// managed reports whether Azure got a verdict from the gateway, which takes its management ports.
func (p probes) managed() bool { return len(p.reached)+len(p.cutOff) > 0 }

var receivedStatus = regexp.MustCompile(`(?i)received[^.\d]*([1-5]\d\d)\b`)

// answered reports whether the server spoke to the probe, so that the network between them works.
func answered(log string) bool {
	return receivedStatus.MatchString(log) || text.ContainsAny(log, "did not match the probe", "Common Name", "certificate")
}

var gatewayBackendUnhealthy = &Check{Doc{
	ID: "gateway-backend-unhealthy", Hop: Pods, Title: "The gateway's probes pass",
	Reads: "The gateway's backend health, which takes Azure 5 to 60 seconds and a right that Reader lacks.",
	Means: "The gateway's probe fails for pods that Kubernetes calls ready. If it fails for all of a Service's pods, the gateway answers 502.",
	Fix:   "Advice, with the annotation.",
}, func(p *Pass) {
	for _, site := range p.sitesWhere(func(s *agic.Site) bool {
		return !p.unknown(s.Gateway.Why()) && s.Gateway.OK() && !p.Health.At(s.GatewayID).Absent()
	}) {
		p.partial()
		if p.unknown(cmp.Or(p.Health.At(site.GatewayID).Why(), p.Ingresses.Why(), site.Unknown)) {
			continue
		}
		live := liveProbes{arm.Index(site.Gateway.Value.Settings), arm.Index(site.Gateway.Value.Probes)}
		inUse := slices.DeleteFunc(slices.Clone(site.Routes), func(pair agic.Pair) bool { return pair.Live.Pool == "" })
		for key, pairs := range group(inUse, func(pair agic.Pair) string { return pair.Live.Probed() }) {
			backend := pairs[0].Wanted.Backend
			if down, judged, settled := p.failing(backend, p.probes[site].verdicts[key]); len(down) > 0 {
				f := p.unhealthy(backend, live.of(pairs[0].Live.Settings, backend), down, judged)
				f.Site, f.Hosts = site, hostsOf(pairs)
				if !answered(down[0].Log) {
					f.because = []effect{unreachable(site, backend.Service)}
				}
				if !settled && f.Severity != Error {
					f = f.pending("The gateway's probe of " + backend.Service.String() + " does not pass yet for pods that have just started")
				}
				p.report(f)
			}
		}
	}
}}

// failing picks the servers that fail although their pods are ready, and counts those that pass with them.
// settled says that one of the failing pods has had time to pass.
func (p *Pass) failing(backend *agic.Backend, servers []arm.ServerHealth) (down []arm.ServerHealth, judged int, settled bool) {
	if p.unknown(backend.Unknown) {
		return nil, 0, false
	}
	subset, _ := agic.PoolSubset(p.EndpointsOf(backend.Service).Value, backend.PodPort)
	ready, young := map[string]bool{}, map[string]bool{}
	for _, address := range subset.Ready {
		ready[address] = true
	}
	for _, pod := range p.PodsOf(backend.Service).Value {
		young[pod.IP] = p.recent(pod.Moved, 2*time.Minute)
	}
	for _, server := range servers {
		switch {
		case server.Up():
			judged++
		case !ready[server.Address]:
		case server.Down():
			down, judged, settled = append(down, server), judged+1, settled || !young[server.Address]
		case server.Unknown():
			p.unknown("the gateway reports backend health as Unknown, which a security group or a route on its subnet can cause")
		}
	}
	return down, judged, settled
}

type liveProbes struct {
	settings arm.Parts[arm.HTTPSettings]
	probes   arm.Parts[arm.Probe]
}

// of is the probe on the gateway, which for two paths to one Service may be either path's.
func (l liveProbes) of(settings string, backend *agic.Backend) agic.Probe {
	probe := backend.Probe
	if live := l.probes.At(l.settings.Named(settings).Props.Probe).Props; live.Path != "" && string(live.Path) != probe.Path {
		probe.Path, probe.Source = string(live.Path), "the gateway"
	}
	return probe
}

func (p *Pass) unhealthy(backend *agic.Backend, probe agic.Probe, down []arm.ServerHealth, judged int) Finding {
	port, log := cmp.Or(probe.Port, backend.PodPort), down[0].Log
	podNames := map[string]string{}
	for _, pod := range p.PodsOf(backend.Service).Value {
		podNames[pod.IP] = " (pod " + pod.Name + ")"
	}
	f := Finding{Subject: onIngress(backend.Ingress), Detail: backend.Service.Name + ":" + backend.Port, Severity: errorIf(len(down) == judged),
		Services: []snapshot.Key{backend.Service},
		Evidence: []string{fmt.Sprintf("the probe asks for %s on port %d with Host %s; its path comes from %s", probe.Path, port, probe.Host, probe.Source),
			"it fails for " + brief(names(down, func(s arm.ServerHealth) string { return s.Address + podNames[s.Address] })), quoted("the gateway", log)}}
	outcome := "cannot connect"
	switch status := receivedStatus.FindStringSubmatch(log); {
	case status != nil && (status[1] == "401" || status[1] == "403"):
		outcome, f.Advice = "gets "+status[1], "Point the probe at a path that needs no sign-in, or accept that status."
		f.Snippet = annotationYAML(agic.ProbePath, "/healthz") + fmt.Sprintf("    # or:\n    # %s%s: \"200-399,%s\"\n", agic.AnnotationPrefix, agic.ProbeCodes, status[1])
	case status != nil:
		outcome, f.Advice = "gets "+status[1], "Point the probe at a path that answers 200 to 399, or give the container a readiness probe, which AGIC copies."
		f.Snippet = annotationYAML(agic.ProbePath, "/healthz")
	case text.ContainsAny(log, "Common Name"):
		outcome, f.Advice, f.Snippet = "meets a certificate for another name", "Send the name that the pods' certificate has.", annotationYAML(agic.BackendHost, "NAME")
	case text.ContainsAny(log, "certificate"):
		outcome, f.Advice = "does not trust the pods' certificate", "Upload its root certificate to the gateway, and name it."
		f.Snippet = annotationYAML(agic.RootCertificates, "NAME")
	case text.ContainsAny(log, "timeout threshold"):
		outcome, f.Advice = "times out", "AGIC copies the pod's probe timeout, whose default is 1 second. Give the probe longer."
		f.Snippet = annotationYAML("health-probe-timeout", "30")
	default:
		f.Advice = fmt.Sprintf("Check that the pods listen on port %d on every interface, not only on loopback.", port)
	}
	f.Summary = fmt.Sprintf("The gateway's probe of %s %s (%d of %s)", backend.Service, outcome, len(down), text.Count(judged, "pod"))
	return f
}

func annotationYAML(name, value string) string {
	return fixes.AnnotationYAML(agic.AnnotationPrefix+name, value)
}
