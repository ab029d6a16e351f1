// Package controller checks what programs a door: AGIC, app routing, and the proxies of any Ingress controller.
package controller

import (
	"cmp"
	"fmt"

	"aksdoctor/checks"
	"aksdoctor/checks/backend"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/traffic"
)

// Unavailable checks that each Ingress controller has a ready proxy.
var Unavailable = checks.New(checks.Doc{
	ID: "ingress-controller-unavailable", Hop: checks.Proxy, Title: "Every Ingress controller has a ready proxy",
	Reads: "The EndpointSlices and pods of the Service that has a controller's address and, where none is ready, its Deployment or DaemonSet.",
	Means: "No proxy of a controller is ready, so all of its routes fail, whatever their status says. A controller whose proxies are not in the cluster is skipped.",
	Fix:   "Advice, with the reason why the pods are down.",
}, checks.ForEach(traffic.AtProxy, checks.ProxyDoors, func(p *checks.Pass, door *traffic.Door) {
	if door.Proxies == nil {
		if !p.Unknown(cmp.Or(p.LoadBalancers.Why(), p.ProxyServices.Why(), p.Partial)) {
			p.CannotTell("no Service in the cluster stands before the proxies of class " + door.Name)
		}
		return
	}
	endpoints, ok := checks.Have(p, p.SlicesOf(door.Proxies.Key))
	if ready, _ := endpoints.Count(); !ok || ready > 0 {
		return
	}
	_, hasRoutes := lists.First(door.Wanted.Listeners, func(l *traffic.Listener) bool { return len(l.Routes) > 0 })
	f := backend.WhyDown(p, door.Proxies, checks.Finding{
		Subject:  checks.On(kube.Services, door.Proxies.Meta).ForAll(),
		Door:     door,
		Severity: checks.Error,
		Hosts:    door.Hosts(),
		Summary:  fmt.Sprintf("Ingress controller %s has no ready pod behind Service %s", door.Name, door.Proxies.Key),
		Causes:   []checks.Effect{checks.ProxiesDown(door)},
		Because:  []checks.Effect{checks.ClusterStopped, neverDeployed(door)},
	})
	switch isIdle := !hasRoutes && (!door.TakesOtherKinds || len(p.UnreadKinds.Value) == 0); {
	case f.Pending:
	case !isIdle: // a controller that is scaled to zero takes its routes with it
		f.Severity = checks.Error
	case f.Severity == checks.Error:
		f.Severity, f.Evidence = checks.Warning, append(f.Evidence, "no route uses it now")
	}
	p.Report(f)
}))
