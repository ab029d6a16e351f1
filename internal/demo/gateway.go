package demo

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic/agic"
)

func (w *World) newGateway() *arm.AppGateway {
	ip := w.AddIP(NodeGroup, AppGatewayID.Name()+"-appgwpip", "203.0.113.10")
	ip.Attachment = w.part("frontendIPConfigurations", "public")
	return &arm.AppGateway{Resource: named(AppGatewayID), AppGatewayProperties: arm.AppGatewayProperties{State: arm.Succeeded, Operational: "Running",
		SKU:              arm.SKU{Name: "Standard_v2", Tier: "Standard_v2", Capacity: 2},
		IPConfigurations: []arm.Part[arm.Frontend]{{Name: "gateway", Props: arm.Frontend{Subnet: arm.Ref{ID: w.Subnet("gateway").ID}}}},
		Frontends:        []arm.Part[arm.Frontend]{{Name: "public", Props: arm.Frontend{PublicIP: arm.Ref{ID: ip.ID}}}}}}
}

func (w *World) part(collection, name string) arm.Ref {
	if name == "" {
		return arm.Ref{}
	}
	return arm.Ref{ID: AppGatewayID.Child(collection, name)}
}

// parts collects a gateway's parts, each name once.
type parts[P any] map[string]P

func (p parts[P]) list() []arm.Part[P] {
	list := []arm.Part[P]{}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		if name != "" {
			list = append(list, arm.Part[P]{Name: name, Props: p[name]})
		}
	}
	return list
}

func protocol(https bool) string {
	if https {
		return "Https"
	}
	return "Http"
}

// SetRouting replaces the gateway's routing, and keeps its certificates.
func (w *World) SetRouting(config agic.Config) {
	pools, settings, probes := parts[arm.BackendPool]{}, parts[arm.HTTPSettings]{}, parts[arm.Probe]{}
	ports, listeners, rules, pathMaps := parts[arm.FrontendPort]{}, parts[arm.Listener]{}, parts[arm.Rule]{}, parts[arm.PathMap]{}
	certificates, redirects := parts[arm.Certificate]{}, parts[arm.Redirect]{}
	for _, certificate := range w.AppGateway.Certificates {
		certificates[certificate.Name] = certificate.Props
	}
	target := func(route agic.Route) arm.Target {
		var pool arm.BackendPool
		if backend := route.Backend; backend != nil && route.Redirect == "" {
			for _, address := range backend.Addresses {
				pool.Addresses = append(pool.Addresses, arm.BackendAddress{IP: address})
			}
			settings[route.Settings] = arm.HTTPSettings{Port: backend.PodPort, Protocol: protocol(backend.HTTPS), Probe: w.part("probes", backend.Probe.Name)}
			probes[backend.Probe.Name] = arm.Probe{Protocol: protocol(backend.Probe.HTTPS), Host: backend.Probe.Host, Path: text.Redacted(backend.Probe.Path)}
		}
		pools[route.Pool] = pool
		_, secure, _ := strings.Cut(route.Redirect, "sslr-")
		redirects[route.Redirect] = arm.Redirect{Listener: w.part("httpListeners", secure)}
		return arm.Target{Pool: w.part("backendAddressPools", route.Pool), Settings: w.part("backendHttpSettingsCollection", route.Settings),
			Redirect: w.part("redirectConfigurations", route.Redirect)}
	}
	for i, l := range config.Listeners {
		port, frontend := fmt.Sprint("fp-", l.Port), text.If(l.Private, "private", "public")
		ports[port] = arm.FrontendPort{Port: l.Port}
		if _, kept := certificates[l.Certificate]; !kept {
			certificates[l.Certificate] = arm.Certificate{}
		}
		listeners[l.Name] = arm.Listener{Binding: arm.Binding{Frontend: w.part("frontendIPConfigurations", frontend), Port: w.part("frontendPorts", port),
			Protocol: protocol(l.HTTPS), Hosts: l.Hosts, Certificate: w.part("sslCertificates", l.Certificate)}}
		fallback := target(l.Routes[len(l.Routes)-1])
		rule := arm.Rule{Target: fallback, Listener: w.part("httpListeners", l.Name), Priority: cmp.Or(l.Priority, int32(19500-500*min(len(l.Hosts), 1)+5*i))}
		if len(l.Routes) > 1 {
			pathMap := arm.PathMap{Pool: fallback.Pool, Settings: fallback.Settings, Redirect: fallback.Redirect}
			for _, route := range l.Routes[:len(l.Routes)-1] {
				pathMap.Rules = append(pathMap.Rules, arm.Part[arm.PathRule]{Name: route.Name, Props: arm.PathRule{Target: target(route), Paths: []string{route.Path}}})
			}
			pathMaps["url-"+l.Name], rule.Target, rule.PathMap = pathMap, arm.Target{}, w.part("urlPathMaps", "url-"+l.Name)
		}
		rules["rr-"+l.Name] = rule
	}
	g := w.AppGateway
	g.Pools, g.Settings, g.Probes, g.Certificates = pools.list(), settings.list(), probes.list(), certificates.list()
	g.Redirects, g.TCPListeners, g.TCPRules = redirects.list(), nil, nil
	g.Ports, g.Listeners, g.Rules, g.PathMaps = ports.list(), listeners.list(), rules.list(), pathMaps.list()
}

// Overwrite replaces the routing with one hand-made route, as terraform apply does. With no addresses it is a placeholder.
func (w *World) Overwrite(addresses ...string) {
	w.SetRouting(agic.Config{Listeners: []*agic.Listener{{Name: "placeholder", Port: 80,
		Routes: []agic.Route{{Pool: "placeholder", Settings: "placeholder", Backend: &agic.Backend{PodPort: 80, Addresses: addresses}}}}}})
	w.Activity = append(w.Activity, arm.Activity{Caller: "terraform-pipeline", Time: time.Now().Add(-23 * time.Minute),
		Status: arm.Word{Value: string(arm.Succeeded)}, Operation: arm.Word{Value: agic.WriteGateway}})
}
