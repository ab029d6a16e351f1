// Package nginx provides a door for ingress-nginx, app routing's or self-managed, by that controller's own rules.
package nginx

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/ingress"
)

// Install is one ingress-nginx. It is the Particulars of its door.
type Install struct {
	Settings
	Rejected []Rejection
	// HasRiskyIngress says that the settings decide whether one of its Ingresses is served.
	HasRiskyIngress bool
}

// InstallOf returns the ingress-nginx behind a door, or nil.
func InstallOf(door *traffic.Door) *Install {
	install, _ := door.Particulars.(*Install)
	return install
}

// Door routes a controller's Ingresses as ingress-nginx does.
func Door(s *snapshot.Snapshot, c *ingress.Controller) *traffic.Door {
	door, pod := ingress.NewDoor(s, c), c.Pod(&s.Kube)
	install := &Install{Settings: ReadSettings(&s.Kube, c), HasRiskyIngress: slices.ContainsFunc(c.Ingresses, isRisky)}
	door.Controller, door.Particulars, door.HealthPath = "NGINX", install, cmp.Or(pod.Flags["--health-check-path"], "/healthz")
	door.Doubt = s.NotInFormat1("ingress-nginx's annotations")

	var primaries, canaries, dropped []*snapshot.Ingress
	for _, own := range c.Ingresses {
		door.Mistakes = append(door.Mistakes, mistakes(own)...)
		rejection, isRejected := install.judge(own)
		if isRejected {
			install.Rejected = append(install.Rejected, rejection)
		}
		switch {
		case isRejected && rejection.DropsIngress:
			dropped = append(dropped, own)
		case annotationsOf(own.Meta).isOn("canary", false):
			canaries = append(canaries, own)
		default:
			primaries = append(primaries, own)
		}
	}

	hosts := ingress.Hosts(&s.Kube, primaries)
	for _, host := range hosts {
		door.Shadowed = append(door.Shadowed, host.DropRepeats("NGINX keeps the older Ingress's path. Remove it from one of them.")...)
	}
	hosts = ingress.WithDefaultBackend(&s.Kube, hosts, primaries)
	canaryRoutes := indexCanaries(ingress.Hosts(&s.Kube, canaries))
	for _, host := range hosts {
		door.Shadowed = append(door.Shadowed, locate(host, canaryRoutes)...)
	}

	door.Certificates = ingress.Certificates(&s.Kube, primaries, "NGINX presents its default certificate")
	if pod.Flags["--default-ssl-certificate"] != "" {
		markSpares(&s.Kube, door.Certificates)
	}
	listeners := ingress.Listeners(door, withAliases(hosts), install.plainRoutes)
	if pod.HasSwitch("--enable-ssl-passthrough") || pod.Name == "" {
		passThrough(door, listeners)
	}
	door.DefaultBackend = pod.Flags["--default-backend-service"]
	for _, listener := range listeners {
		if listener.Protocol == traffic.HTTPS && listener.Certificate == nil && pod.Flags["--default-ssl-certificate"] == "" && pod.Name != "" {
			listener.Certificate = &traffic.Certificate{Name: "NGINX's self-signed stand-in, which clients refuse", StandIn: true}
		}
	}
	door.Wanted, door.Ignored = traffic.NewRouting(listeners), ingress.Ignored(&s.Kube, door, dropped)
	return door
}

// passThrough sends all of a host's HTTPS to one backend, which presents its own certificate.
func passThrough(door *traffic.Door, listeners []*traffic.Listener) {
	passes := func(source traffic.Source) bool { return annotationsOf(*source.Meta).isOn("ssl-passthrough", false) }
	for _, listener := range listeners {
		if listener.Protocol != traffic.HTTPS {
			continue
		}
		if root, ok := lists.First(listener.Routes, func(r *traffic.Route) bool { return r.Path.Value == "/" && passes(r.Source) }); ok {
			listener.Routes, listener.Certificate = []*traffic.Route{root}, &traffic.Certificate{Name: "the pods' own, which is not read"}
		}
	}
	door.Certificates = lists.Where(door.Certificates, func(c *traffic.Certificate) bool { return !passes(c.Source) })
}

// markSpares notes that the owner's default certificate stands in for a Secret that is not there.
func markSpares(kube *snapshot.Kube, certificates []*traffic.Certificate) {
	for _, certificate := range certificates {
		certificate.Spare = certificate.Spare || kube.Secrets.Get(certificate.Secret.String()).Absent()
	}
}

// withAliases adds the hosts of server-alias, unless a rule has the name already.
func withAliases(hosts []*ingress.Host) []*ingress.Host {
	taken := map[string]bool{}
	for _, host := range hosts {
		taken[host.Name] = true
	}
	for _, host := range slices.Clone(hosts) {
		for _, own := range host.Ingresses {
			for alias := range strings.SplitSeq(annotationsOf(own.Meta).text("server-alias"), ",") {
				if alias = strings.TrimSpace(alias); alias != "" && !taken[alias] {
					hosts, taken[alias] = append(hosts, &ingress.Host{Name: alias, Routes: host.Routes}), true
				}
			}
		}
	}
	ingress.SortHosts(hosts)
	return hosts
}

// plainRoutes turns a host's routes into redirects to HTTPS, where it has a certificate or the redirect is forced.
func (i *Install) plainRoutes(host *ingress.Host, hasCertificate bool) []*traffic.Route {
	status, _ := strconv.Atoi(i.value("http-redirect-code", "308"))
	toHTTPS := &traffic.Redirect{Status: status, Protocol: traffic.HTTPS}
	redirects := func(a annotations) bool {
		forced := a.isOn("force-ssl-redirect", i.isOn("force-ssl-redirect", false))
		return forced || hasCertificate && a.isOn("ssl-redirect", i.isOn("ssl-redirect", true))
	}
	exempt := strings.Split(i.value("no-tls-redirect-locations", "/.well-known/acme-challenge"), ",")

	var routes []*traffic.Route
	for _, route := range host.Routes {
		isExempt := slices.ContainsFunc(exempt, func(prefix string) bool { return prefix != "" && strings.HasPrefix(route.Path.Value, prefix) })
		if route.Redirect == nil && !isExempt && redirects(annotationsOf(*route.Source.Meta)) {
			route = &traffic.Route{Source: route.Source, Path: route.Path, Headers: route.Headers, Redirect: toHTTPS, Unlisted: route.Unlisted}
		}
		routes = append(routes, route)
	}
	if len(host.Ingresses) > 0 && host.Name != "" && redirects(annotationsOf(host.Ingresses[0].Meta)) {
		routes = append(routes, &traffic.Route{Redirect: toHTTPS, Unlisted: true})
	}
	return routes
}
