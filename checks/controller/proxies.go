// Package controller checks what programs a door: AGIC, app routing, and the proxies of any Ingress controller.
package controller

import (
	"cmp"
	"fmt"
	"slices"

	"aksdoctor/checks"
	"aksdoctor/checks/backend"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// Unavailable checks that each Ingress controller has a ready proxy.
var Unavailable = checks.New(checks.Doc{
	ID: "ingress-controller-unavailable", Hop: checks.Proxy, Title: "Every Ingress controller has a ready proxy",
	Reads: "The EndpointSlices and pods of the Service that has a controller's address and, where none is ready, its Deployment or DaemonSet. " +
		"The pods of istiod and of the ALB controller.",
	Means: "No proxy of a controller is ready, so all of its routes fail, whatever their status says. " +
		"While istiod or the ALB controller is down or gone, no change takes effect. A controller whose proxies are not in the cluster is skipped.",
	Fix: "Advice, with the reason why the pods are down.",
}, checks.ForEach(traffic.AtProxy, checks.ProxyDoors, func(p *checks.Pass, door *traffic.Door) {
	if door.Proxies == nil {
		if door.Down != "" { // why nothing was deployed is another check's to say
			return
		}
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
}), checks.ForEach(traffic.AtSync, withControlPlane, controlPlaneDown))

var withControlPlane = checks.RoutingDoors.Where(func(p *checks.Pass, door *traffic.Door) bool {
	return door.ControlPlane != "" && !p.Unknown(p.ControlPlanes.Why())
})

func controlPlaneDown(p *checks.Pass, door *traffic.Door) {
	name := text.If(door.ControlPlane == snapshot.Istiod, "istiod", "the ALB controller")
	planes := lists.Where(p.ControlPlanes.Value, func(plane *snapshot.ControlPlane) bool { return plane.Product == door.ControlPlane })
	if len(planes) == 0 {
		controlPlaneGone(p, door, name)
		return
	}
	isUp := func(plane *snapshot.ControlPlane) bool {
		return p.Unknown(plane.Pods.Why()) || slices.ContainsFunc(plane.Pods.Value, func(pod *snapshot.Pod) bool { return pod.Ready })
	}
	if slices.ContainsFunc(planes, isUp) {
		return
	}
	plane := planes[0]
	f := checks.HoldingUp(checks.Finding{
		Subject:  checks.On(kube.Deployments, plane.Meta).ForAll(),
		Severity: checks.Error,
		Summary:  fmt.Sprintf("No pod of %s (%s) is ready", name, plane.Key),
		Evidence: []string{"what is programmed still serves, and goes stale as pods move", text.If(plane.Replicas == 0, "it is scaled to zero", "")},
		Advice:   "See why it has no pod.",
		Snippet:  kube.Deployments.Named(plane.Namespace, plane.Name).Kubectl(p.Context, "describe"),
		Because:  []checks.Effect{checks.ClusterStopped},
	}, door)
	if door.ControlPlane != snapshot.Istiod && plane.Replicas > 0 { // the ALB controller cannot start without Azure
		f.Because = append(f.Because, checks.AzureUnreachable)
	}
	p.Report(backend.WhyNotReady(p, plane.Namespace, plane.Pods.Value, f))
}

func controlPlaneGone(p *checks.Pass, door *traffic.Door, name string) {
	absence := "no Deployment in the cluster has the image of " + name
	if door.MayBeLedRemotely {
		p.CannotTell(absence)
		return
	}
	if p.Unknown(p.Partial) {
		return
	}
	p.Report(checks.HoldingUp(checks.Finding{
		Subject:  checks.Subject{Resource: door.ID}.ForAll(),
		Detail:   name,
		Severity: checks.Error,
		Summary:  "Nothing programs " + door.Name + ", since " + name + " is gone",
		Evidence: []string{absence, "its class and the last statuses outlive it", "what is programmed still serves, and goes stale as pods move"},
		Advice:   "Install it again, or enable its add-on.",
		Because:  []checks.Effect{checks.ClusterStopped},
	}, door))
}
