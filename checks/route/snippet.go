package route

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/nginx"
)

var nginxDoors = checks.RoutingDoors.Where(func(_ *checks.Pass, door *traffic.Door) bool { return nginx.InstallOf(door) != nil })

// SnippetRejected checks that NGINX takes every Ingress's snippets.
var SnippetRejected = checks.New(checks.Doc{
	ID: "ingress-snippet-rejected", Hop: checks.Ingress, Title: "NGINX takes every Ingress's snippets",
	Reads: "The version and the ConfigMap of each ingress-nginx, app routing's too, beside the annotations of its Ingresses.",
	Means: "NGINX drops an Ingress, or its snippet, because snippets are off, the annotation is above the risk level, or it holds a blocked word. " +
		"The Ingress keeps its address.",
	Fix: "Advice, with the settings.",
}, checks.ForEach(traffic.AtListener, nginxDoors, func(p *checks.Pass, door *traffic.Door) {
	install := nginx.InstallOf(door)
	if install.HasRiskyIngress {
		p.Unknown(install.Unknown)
	}
	p.Unknown(door.Doubt)
	for _, rejection := range install.Rejected {
		name, ingress := strings.TrimPrefix(rejection.Annotation, snapshot.NginxPrefix), rejection.Ingress
		f := checks.Finding{
			Subject:  checks.OnIngress(ingress),
			Door:     door,
			Severity: checks.Error,
			Hosts:    ingress.Hosts(),
			Summary:  fmt.Sprintf("NGINX drops Ingress %s: its %s %s", ingress.Key, name, rejection.Reason),
			Evidence: []string{
				text.Quoted("the controller's version", install.Version),
				text.Quoted("its settings are in ConfigMap", install.ConfigMap.String()),
			},
			Advice: "Remove the annotation, or say the same with one that is not a snippet.",
		}
		if !rejection.DropsIngress {
			f.Stage, f.Summary = traffic.AtRule, fmt.Sprintf("NGINX leaves out %s of Ingress %s: it %s", name, ingress.Key, rejection.Reason)

		}
		if len(rejection.Needs) > 0 && install.ConfigMap.Namespace != aks.RoutingNamespace { // app routing puts its ConfigMap back
			f.Advice += " If all who may write an Ingress may also read the controller's Secrets, its ConfigMap can allow it."
			f.Snippet = "data:\n"
			for _, setting := range slices.Sorted(maps.Keys(rejection.Needs)) {
				f.Snippet += fmt.Sprintf("  %s: %q\n", setting, rejection.Needs[setting])
			}
		}
		p.Report(f)
	}
}))
