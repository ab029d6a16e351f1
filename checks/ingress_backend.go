package checks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// backendUse is one use of a Service by an Ingress.
type backendUse struct {
	ingress *snapshot.Ingress
	snapshot.Backend
	key     snapshot.Key
	service snapshot.Read[*snapshot.Service]
}

func (p *Pass) backends() []backendUse {
	var uses []backendUse
	for _, ingress := range p.served() {
		for _, backend := range ingress.Backends() {
			key := ingress.Sibling(backend.Service)
			if service := p.Service(key); !p.unknown(service.Why()) {
				uses = append(uses, backendUse{ingress, backend, key, service})
			}
		}
	}
	return uses
}

// hosts lists the hosts that send requests to the backend.
func (u backendUse) hosts() []string {
	var hosts []string
	for _, rule := range u.ingress.Rules {
		if u.ingress.Default != nil && *u.ingress.Default == u.Backend || slices.ContainsFunc(rule.Paths, func(p snapshot.Path) bool { return p.Backend == u.Backend }) {
			hosts = append(hosts, rule.Host)
		}
	}
	return hosts
}

func (u backendUse) finding() Finding {
	return Finding{Subject: onIngress(u.ingress), Detail: u.Backend.String(), Severity: Error, Hosts: u.hosts(), Services: []snapshot.Key{u.key}}
}

var ingressServiceMissing = &Check{Doc{
	ID: "ingress-service-missing", Hop: Service, Title: "Every Ingress's Services exist",
	Reads: "The backends of AGIC's and app routing's Ingresses, and the Services in their namespaces.",
	Means: "An Ingress names a Service that is not in its namespace, so those paths answer 502 or 503.",
	Fix:   "Advice, with the near-miss name.",
}, func(p *Pass) {
	for _, use := range p.backends() {
		if use.service.OK() {
			continue
		}
		f := use.finding()
		if site := p.owner[use.ingress]; use.Service == "" {
			if site != nil {
				f.Summary, f.Advice = "Ingress "+use.ingress.Key.String()+" has a resource backend, on which AGIC crashes", "Give every path a Service as its backend."
				f.causes = halts(site)
				p.report(f)
			}
			continue
		}
		neighbours := slices.Sorted(maps.Keys(p.Services[use.key.Namespace].Value))
		f.Summary = fmt.Sprintf("Ingress %s names Service %q, which does not exist", use.ingress.Key, use.Service)
		f.Evidence = []string{fmt.Sprintf("Services in %s: %s", use.key.Namespace, cmp.Or(text.List(neighbours, 8), "none"))}
		f.Advice = "Correct the name, or create the Service in the Ingress's own namespace." + text.Suggest(use.Service, neighbours)
		if site := p.owner[use.ingress]; site != nil && len(use.ingress.Rules) == 0 {
			f.causes = []effect{refused(site, referenceRefusal)} // a bare defaultBackend refers to its pool even when there is none
		}
		p.report(f)
	}
}}

var ingressPortMismatch = &Check{Doc{
	ID: "ingress-port-mismatch", Hop: Service, Title: "Every Ingress's ports lead to the pods",
	Reads: "Each backend's port, its Service's ports, and the ports that the pods declare.",
	Means: "An Ingress names a port that its Service does not have, or the Service's target port is a name that no pod declares.",
	Fix:   "Advice, with the ports that exist.",
}, func(p *Pass) {
	for _, use := range p.backends() {
		if f := p.portFault(use); f.Summary != "" {
			p.report(f)
		}
	}
}}

func (p *Pass) portFault(use backendUse) Finding {
	service := use.service.Value
	if service == nil || service.Type == corev1.ServiceTypeExternalName {
		return Finding{}
	}
	f, endpoints, ports := use.finding(), p.EndpointsOf(use.key), agic.ServicePorts(service, use.Port)
	_, resolves := agic.PoolSubset(endpoints.Value, agic.PodPort(service, endpoints.Value, use.Port))
	number, _ := strconv.Atoi(use.Port)
	switch {
	case len(ports) == 0 && number > 0 && p.forAGIC(use.ingress) && (resolves || p.unknown(endpoints.Why())): // AGIC falls back on the number
	case len(ports) == 0:
		offered := names(service.Ports, func(port corev1.ServicePort) string {
			return strings.TrimSpace(fmt.Sprintf("%s %d/%s to %s", port.Name, port.Port, port.Protocol, port.TargetPort.String()))
		})
		f.Summary = fmt.Sprintf("Ingress %s names port %s, which Service %s does not have", use.ingress.Key, use.Port, use.Service)
		f.Evidence, f.Advice = []string{"the Service's ports: " + cmp.Or(brief(offered), "none")}, "Name one of the Service's TCP ports in the Ingress."
	case ports[0].TargetPort.Type == intstr.String && !resolves:
		target := ports[0].TargetPort.StrVal
		pods, _ := have(p, p.PodsOf(use.key))
		var declared []string
		for _, pod := range pods {
			declared = append(declared, names(pod.Ports, func(port snapshot.PodPort) string { return port.Name })...)
		}
		declared = text.Set(declared)
		if len(pods) > 0 && !slices.Contains(declared, target) {
			f.Summary = fmt.Sprintf("Service %s targets port %q, which its pods do not declare", use.key, target)
			f.Evidence = []string{"the pods' named ports: " + cmp.Or(brief(declared), "none")}
			f.Advice = "Set targetPort to the container's port." + text.Suggest(target, declared)
		}
	}
	return f
}

var ingressNoEndpoints = &Check{Doc{
	ID: "ingress-no-endpoints", Hop: Pods, Title: "Every Ingress's Services have a ready pod",
	Reads: "Each backend's Endpoints and pods and, where there are none, the Deployments beside it.",
	Means: "A Service has no ready pod, so its paths answer 502 or 503. Some unready pods are no finding, and a Deployment scaled to zero is info.",
	Fix:   "Advice, with the selector and its near miss.",
}, func(p *Pass) {
	for key, uses := range group(p.backends(), func(use backendUse) snapshot.Key { return use.key }) {
		service, endpoints := uses[0].service.Value, p.EndpointsOf(key)
		if ready, _ := endpoints.Value.Count(); service == nil || p.unknown(endpoints.Why()) || ready > 0 {
			continue
		}
		f := Finding{Subject: on(kube.Services, service.Meta), Severity: Error, Services: []snapshot.Key{key},
			Summary: "Service " + key.String() + " has no ready pod", because: []effect{clusterStopped}}
		for _, use := range uses {
			// NGINX also follows an ExternalName, and hand-made EndpointSlices, which are not read.
			if (len(service.Selector) > 0 || p.forAGIC(use.ingress)) && p.portFault(use).Summary == "" {
				f.Hosts, f.Evidence = append(f.Hosts, use.hosts()...), append(f.Evidence, "Ingress "+use.ingress.Key.String()+" sends requests to it")
				f.Ignores += "," + use.ingress.Annotations[snapshot.IgnoreAnnotation]
			}
		}
		f.Evidence = capped(text.Set(f.Evidence))
		if len(f.Evidence) > 0 {
			p.report(p.whyEmpty(f, service))
		}
	}
}}

func (p *Pass) whyEmpty(f Finding, service *snapshot.Service) Finding {
	pods := p.PodsOf(service.Key)
	switch {
	case service.Type == corev1.ServiceTypeExternalName:
		f.Summary, f.Advice = "Service "+service.Key.String()+" is an ExternalName, which AGIC cannot route to", "Use a Service with no selector, and an Endpoints object that lists the addresses."
	case len(service.Selector) == 0:
		f.Advice = "It has no selector. Give it one, or an Endpoints object: AGIC does not read EndpointSlices."
	case pods.Unknown():
		f.Evidence = append(f.Evidence, "its selector is "+labelText(service.Selector))
	case len(pods.Value) == 0:
		return p.whyNoPods(f, service)
	case !slices.ContainsFunc(pods.Value, func(pod *snapshot.Pod) bool { return !p.recent(pod.Moved, 2*time.Minute) }):
		return f.pending("The pods of Service " + service.Key.String() + " are starting")
	default:
		f.Evidence = append(f.Evidence, capped(names(pods.Value, func(pod *snapshot.Pod) string {
			return "pod " + pod.Name + ": " + cmp.Or(pod.Trouble, "not ready")
		}))...)
		f.Advice, f.Snippet = "See why its pods are not ready.", kube.Pods.Named(service.Namespace, pods.Value[0].Name).Kubectl(p.Context, "describe")
	}
	return f
}

func (p *Pass) whyNoPods(f Finding, service *snapshot.Service) Finding {
	selector, workloads := labelText(service.Selector), p.Workloads.Get(service.Namespace).Value
	f.Summary, f.Evidence = "Service "+service.Key.String()+" selects no pod", append(f.Evidence, "its selector is "+selector)
	f.Advice = "Correct the selector, or deploy the pods that it is meant for."
	selected := slices.DeleteFunc(slices.Clone(workloads), func(w snapshot.Workload) bool { return !service.Selects(w.Labels) })
	if i := slices.IndexFunc(selected, func(w snapshot.Workload) bool { return w.Replicas > 0 }); i >= 0 {
		f.Advice = "Deployment " + selected[i].Name + " matches, but has no pod. See why."
		f.Snippet = kube.Deployments.Named(service.Namespace, selected[i].Name).Kubectl(p.Context, "describe")
		return f
	}
	if len(selected) > 0 {
		f.Severity, f.Summary = Info, fmt.Sprintf("Service %s has no pod, because Deployment %s is scaled to zero", service.Key, selected[0].Name)
		f.Advice = "Its paths fail until it is scaled up."
		return f
	}
	var candidates []string
	for _, workload := range workloads {
		own := maps.Clone(workload.Labels)
		maps.DeleteFunc(own, func(key, _ string) bool { return service.Selector[key] == "" })
		candidates = append(candidates, labelText(own))
		if workload.Name == service.Name || len(workloads) == 1 {
			f.Evidence = append(f.Evidence, fmt.Sprintf("the pods of Deployment %s have %s", workload.Name, labelText(workload.Labels)))
		}
	}
	f.Advice += text.Suggest(selector, candidates)
	return f
}

func labelText(labels map[string]string) string {
	return strings.Join(names(slices.Collect(maps.Keys(labels)), func(key string) string { return key + "=" + labels[key] }), ",")
}
