package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

var ingressProtocolClash = &Check{Doc{
	ID: "ingress-protocol-clash", Hop: Ingress, Title: "Each probe uses its backend's protocol",
	Reads: "The probe and the HTTP settings that AGIC would derive from each backend's ports, pod probe and annotations.",
	Means: "One is HTTP and the other HTTPS, so Azure refuses AGIC's whole configuration. A Service that maps 443 to 8080 is enough.",
	Fix:   "Advice, with the annotation. A restart cannot help.",
}, func(p *Pass) {
	protocol := map[bool]string{false: "http", true: "https"}
	for _, site := range p.claiming() {
		for _, backend := range site.Wanted.Backends {
			if p.unknown(cmp.Or(backend.Unknown, backend.Probe.Unknown)) || backend.HTTPS == backend.Probe.HTTPS || accepted(site, backend.Ingress) {
				continue
			}
			speaks := backend.HTTPS || backend.Probe.ProtocolSource == "the pod's own probe" && backend.Probe.HTTPS
			p.report(Finding{Subject: onIngress(backend.Ingress), Detail: backend.Service.Name,
				Summary: fmt.Sprintf("Ingress %s freezes the gateway: its probe is %s and its backend %s", backend.Ingress.Key, protocol[backend.Probe.HTTPS], protocol[backend.HTTPS]),
				Evidence: []string{fmt.Sprintf("probe %s is %s, because of %s", backend.Probe.Name, protocol[backend.Probe.HTTPS], backend.Probe.ProtocolSource),
					fmt.Sprintf("Service %s leads to pod port %d, so its settings are %s", backend.Service, backend.PodPort, protocol[backend.HTTPS])},
				Advice: "Say which protocol the pods speak.", Snippet: annotationYAML(agic.BackendProtocol, protocol[speaks])}.freeze(site, protocolRefusal))
		}
	}
}}

var ingressPathInvalid = &Check{Doc{
	ID: "ingress-path-invalid", Hop: Ingress, Title: "The gateway takes every path",
	Reads: "The paths of AGIC's Ingresses, and the probe paths that AGIC would derive.",
	Means: "The gateway takes no regular expression: only a literal path with an optional * at its end. One bad path makes Azure refuse every Ingress.",
	Fix:   "Advice. A restart cannot help.",
}, func(p *Pass) {
	for _, site := range p.claiming() {
		for _, backend := range site.Wanted.Backends {
			ingress, stem := backend.Ingress, strings.TrimSuffix(backend.Path, "*")
			f := Finding{Subject: onIngress(ingress), Detail: backend.Path, Severity: Warning, Hosts: backend.Hosts,
				Advice: "Use a literal path with pathType Prefix. To strip it from requests, add the " + agic.BackendPath + " annotation."}
			switch illegal := strings.ContainsAny(stem, `?#|\^[]{}* `); {
			case illegal && !accepted(site, ingress):
				f.Summary = fmt.Sprintf("Ingress %s freezes the gateway with path %q", ingress.Key, backend.Path)
				p.report(f.freeze(site, pathRefusal))
			case illegal || strings.ContainsAny(stem, "()$") || strings.HasSuffix(backend.Path, ".*"):
				f.Summary = fmt.Sprintf("Path %q of Ingress %s looks like a regular expression, and is matched literally", backend.Path, ingress.Key)
				p.report(f)
			case !p.unknown(backend.Probe.Unknown) && !strings.HasPrefix(backend.Probe.Path, "/") && !accepted(site, ingress):
				f.Detail, f.Summary = backend.Probe.Path, fmt.Sprintf("Ingress %s freezes the gateway with probe path %q", ingress.Key, backend.Probe.Path)
				f.Evidence, f.Advice = []string{"the path comes from " + backend.Probe.Source}, "Start the probe's path with a slash."
				f.Snippet = annotationYAML(agic.ProbePath, "/"+backend.Probe.Path)
				p.report(f.freeze(site, pathRefusal))
			}
		}
	}
}}

var ingressRouteConflict = &Check{Doc{
	ID: "ingress-route-conflict", Hop: Ingress, Title: "No route hides another",
	Reads: "The routes that AGIC would write, in the gateway's order, and app routing's hosts and paths.",
	Means: "Two Ingresses claim one host and path, or an earlier path or wildcard listener takes another's requests. No event says so. Two rules with one priority freeze the gateway.",
	Fix:   "Advice, naming the winner.",
}, func(p *Pass) {
	for _, site := range p.claiming() {
		p.unknown(p.Partial)
		for _, beaten := range site.Wanted.Beaten {
			p.report(hidden(beaten.Listener, beaten.Loser, beaten.Winner, "Remove the path from one of them."))
		}
		for _, listener := range site.Wanted.Listeners {
			p.shadowedPaths(listener)
		}
		p.shadowedHosts(site)
		p.priorityClashes(site)
		for _, ingress := range site.Wanted.Unserved {
			p.report(Finding{Subject: onIngress(ingress), Severity: Warning, Summary: "Ingress " + ingress.Key.String() + " gets no traffic",
				Evidence: []string{"it has only a defaultBackend, and beside other Ingresses AGIC makes no listener for that"},
				Advice:   "Give it a rule with path /."})
		}
	}
	p.routingDuplicates()
}}

func hidden(listener *agic.Listener, loser, winner *agic.Backend, advice string) Finding {
	return Finding{Subject: onIngress(loser.Ingress), Detail: fmt.Sprint(listener.Hosts, loser.Path), Severity: Warning, Hosts: listener.Hosts, Advice: advice,
		Summary: fmt.Sprintf("%s goes to Service %s, never to %s", listener.URL(loser.Path), winner.Service, loser.Service),
		Evidence: []string{fmt.Sprintf("Ingress %s wins with path %q", winner.Ingress.Key, winner.Path),
			fmt.Sprintf("Ingress %s loses with path %q", loser.Ingress.Key, loser.Path)}}
}

// shadowedPaths finds paths that an earlier, shorter one takes: the gateway goes by order, not by length.
func (p *Pass) shadowedPaths(listener *agic.Listener) {
	for _, route := range listener.Routes {
		first, _ := listener.Route(strings.TrimSuffix(route.Path, "*"))
		covers := strings.HasSuffix(first.Path, "*") && first.Path != route.Path
		if route.Path != "" && route.Redirect == "" && covers && (first.Backend.Service != route.Backend.Service || first.Backend.PodPort != route.Backend.PodPort) {
			p.report(hidden(listener, route.Backend, first.Backend, "The gateway tries paths in order, by Ingress name and then as listed. Put the longer path first."))
		}
	}
}

// shadowedHosts finds hosts that a wildcard listener with an earlier rule takes.
func (p *Pass) shadowedHosts(site *agic.Site) {
	wildcards := slices.DeleteFunc(slices.Clone(site.Live), func(l *agic.Listener) bool {
		return len(l.Routes) == 0 || !l.HasWildcard()
	})
	if len(wildcards) == 0 {
		return
	}
	routing, live := agic.NewRouting(site.Live), map[string]*agic.Listener{}
	for _, listener := range site.Live {
		live[listener.Address()] = listener
	}
	for listener, pairs := range group(site.Routes, func(pair agic.Pair) *agic.Listener { return pair.Listener }) {
		own, ingress := live[listener.Address()], pairs[0].Wanted.Backend.Ingress
		if own == nil || len(own.Hosts) == 0 || slices.Contains(wildcards, own) {
			continue
		}
		if picked := routing.Pick(agic.Request{Host: own.Hosts[0], Port: own.Port, Private: own.Private}); slices.Contains(wildcards, picked) {
			p.report(Finding{Subject: onIngress(ingress), Detail: own.Hosts[0], Severity: Warning, Hosts: own.Hosts, Ports: []int32{own.Port},
				Summary:  fmt.Sprintf("The listener for %s takes the requests for %s", picked.URL(""), own.Hosts[0]),
				Evidence: []string{fmt.Sprintf("its rule has priority %d, ahead of %d", picked.Priority, own.Priority)},
				Advice:   "Give this Ingress the lower number.", Snippet: annotationYAML(agic.RulePriority, fmt.Sprint(max(picked.Priority-1, 1)))})
		}
	}
}

func (p *Pass) priorityClashes(site *agic.Site) {
	for priority, pairs := range group(site.Routes, func(pair agic.Pair) int32 { return pair.Listener.Priority }) {
		listeners := names(pairs, func(pair agic.Pair) string { return pair.Listener.URL("") })
		ingress := pairs[len(pairs)-1].Wanted.Backend.Ingress
		if !pairs[0].Listener.Pinned || len(listeners) < 2 {
			continue
		}
		p.report(Finding{Subject: onIngress(ingress), Detail: agic.RulePriority,
			Summary: fmt.Sprintf("Ingress %s freezes the gateway: %d rules have priority %d", ingress.Key, len(listeners), priority),
			Evidence: []string{"the listeners: " + brief(listeners),
				"the Ingresses: " + brief(names(pairs, func(pair agic.Pair) string { return pair.Wanted.Backend.Ingress.Key.String() }))},
			Advice: "A priority must be unique, and the annotation goes to every listener of its Ingress. Remove it, or split the Ingress."}.freeze(site, priorityRefusal))
	}
}

// routingDuplicates finds a host and path that two of app routing's Ingresses claim. NGINX keeps the older.
func (p *Pass) routingDuplicates() {
	type place struct {
		class, host, path string
		kind              networkingv1.PathType
	}
	ingresses := subjects(p, aks.RoutedIngresses(&p.Kube), func(i *snapshot.Ingress) bool { return i.Annotations["nginx.ingress.kubernetes.io/canary"] != "true" })
	taken := map[place]*agic.Backend{}
	for _, ingress := range ingresses {
		for _, rule := range ingress.Rules {
			for _, path := range rule.Paths {
				at := place{ingress.Class(), rule.Host, path.Path, path.Type}
				backend := &agic.Backend{Ingress: ingress, Path: path.Path, Service: ingress.Sibling(path.Backend.Service)}
				if winner := taken[at]; winner == nil {
					taken[at] = backend
				} else if winner.Service != backend.Service {
					p.report(hidden(&agic.Listener{Port: 80, Hosts: text.Set([]string{rule.Host})}, backend, winner, "Remove the path from one of them."))
				}
			}
		}
	}
}
