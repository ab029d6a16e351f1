package agic

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

// Listener is a listener with its rule: one on the gateway, or one that AGIC would write.
type Listener struct {
	Name        string
	Port        int32
	Hosts       []string // none means any host
	Private     bool
	HTTPS       bool
	TCP         bool
	Certificate string
	// UnreadSecret says why the Secret of a wanted listener's certificate could not be read.
	UnreadSecret string
	Priority     int32
	// Pinned says that an annotation set a wanted listener's priority.
	Pinned bool
	// Routes are in the order that the gateway tries them. The last has no path and takes the rest.
	Routes []Route
}

// Route sends a path to a pool or a redirect.
type Route struct {
	Name     string
	Path     string
	Pool     string
	Settings string
	Redirect string
	// RedirectPort is the port of the listener that a redirect leads to, or 0 if it leads off the gateway.
	RedirectPort int32
	// Kept marks a live route that AGIC leaves as it is.
	Kept bool
	// Backend is the Ingress path that calls for the route. A route read from the gateway has none.
	Backend *Backend
}

// Address identifies a listener by what it answers, which does not depend on AGIC's version.
func (l *Listener) Address() string {
	return fmt.Sprint(l.Private, l.Port, strings.ToLower(strings.Join(text.Set(l.Hosts), ",")))
}

// URL shows a route as a person would type it.
func (l *Listener) URL(routePath string) string {
	scheme, port := "http", int32(80)
	if l.HTTPS {
		scheme, port = "https", 443
	}
	host := "*"
	if len(l.Hosts) > 0 {
		host = l.Hosts[0]
	}
	if l.TCP {
		return fmt.Sprintf("tcp://%s:%d", host, l.Port)
	}
	if l.Port != port {
		host += fmt.Sprint(":", l.Port)
	}
	return scheme + "://" + host + cmp.Or(routePath, "/")
}

// Accepts reports whether the listener answers for host. Its * and ? match dots too.
func (l *Listener) Accepts(host string) bool {
	return len(l.Hosts) == 0 || slices.ContainsFunc(l.Hosts, func(pattern string) bool {
		ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(host))
		return ok
	})
}

// HasWildcard reports whether the listener answers for more than the names that it lists.
func (l *Listener) HasWildcard() bool {
	return len(l.Hosts) == 0 || strings.ContainsAny(strings.Join(l.Hosts, ""), "*?")
}

// Route returns the first route that takes a request path. A trailing * matches any ending, and case is ignored.
func (l *Listener) Route(requestPath string) (Route, bool) {
	requestPath = strings.ToLower(requestPath)
	for _, route := range l.Routes {
		stem, wildcard := strings.CutSuffix(strings.ToLower(route.Path), "*")
		if route.Path == "" || stem == requestPath || wildcard && strings.HasPrefix(requestPath, stem) {
			return route, true
		}
	}
	return Route{}, false
}

func (l *Listener) before(other *Listener) bool {
	if l.Priority != 0 && other.Priority != 0 {
		return l.Priority < other.Priority
	}
	return len(l.Hosts) > 0 && len(other.Hosts) == 0
}

// Live reads the HTTP routing that is on a gateway. A listener that no rule uses has no routes.
func Live(gateway *arm.Gateway) []*Listener {
	listeners, byName := liveListeners(gateway, gateway.Listeners)
	redirectPorts := map[string]int32{}
	for _, redirect := range gateway.Redirects {
		if target := byName[strings.ToLower(redirect.Props.Listener.ID.Name())]; target != nil {
			redirectPorts[strings.ToLower(redirect.Name)] = target.Port
		}
	}
	pathMaps := arm.Index(gateway.PathMaps)
	for _, rule := range gateway.Rules {
		if listener := byName[strings.ToLower(rule.Props.Listener.ID.Name())]; listener != nil {
			listener.Priority, listener.Routes = rule.Props.Priority, liveRoutes(rule.Props, pathMaps, redirectPorts)
		}
	}
	return listeners
}

// LiveTCP reads the gateway's TCP and TLS listeners, which AGIC never writes.
func LiveTCP(gateway *arm.Gateway) []*Listener {
	var parts []arm.Part[arm.Listener]
	for _, part := range gateway.TCPListeners {
		parts = append(parts, arm.Part[arm.Listener]{Name: part.Name, Props: arm.Listener{Binding: part.Props}})
	}
	listeners, byName := liveListeners(gateway, parts)
	for _, rule := range gateway.TCPRules {
		if listener := byName[strings.ToLower(rule.Props.Listener.ID.Name())]; listener != nil {
			listener.TCP, listener.Routes = true, []Route{{Pool: rule.Props.Pool.ID.Name()}}
		}
	}
	return listeners
}

func liveListeners(gateway *arm.Gateway, parts []arm.Part[arm.Listener]) (all []*Listener, byName map[string]*Listener) {
	frontends, ports := arm.Index(gateway.Frontends), arm.Index(gateway.Ports)
	byName = map[string]*Listener{}
	for _, part := range parts {
		p := part.Props
		listener := &Listener{
			Name:        part.Name,
			Port:        ports.At(p.Port).Props.Port,
			Hosts:       p.Hosts,
			HTTPS:       strings.EqualFold(p.Protocol, "https"),
			Private:     frontends.At(p.Frontend).Props.Private(),
			Certificate: p.Certificate.ID.Name(),
		}
		if p.Host != "" {
			listener.Hosts = []string{p.Host}
		}
		all, byName[strings.ToLower(part.Name)] = append(all, listener), listener
	}
	return all, byName
}

func liveRoutes(rule arm.Rule, pathMaps arm.Parts[arm.PathMap], redirectPorts map[string]int32) []Route {
	route := func(name, routePath string, t arm.Target) Route {
		redirect := t.Redirect.ID.Name()
		return Route{Name: name, Path: routePath, Pool: t.Pool.ID.Name(), Settings: t.Settings.ID.Name(),
			Redirect: redirect, RedirectPort: redirectPorts[strings.ToLower(redirect)]}
	}
	if rule.PathMap.ID == "" {
		return []Route{route("", "", rule.Target)}
	}
	pathMap := pathMaps.At(rule.PathMap).Props
	var routes []Route
	for _, pathRule := range pathMap.Rules {
		for _, p := range pathRule.Props.Paths {
			routes = append(routes, route(pathRule.Name, p, pathRule.Props.Target))
		}
	}
	return append(routes, route("", "", arm.Target{Pool: pathMap.Pool, Settings: pathMap.Settings, Redirect: pathMap.Redirect}))
}
