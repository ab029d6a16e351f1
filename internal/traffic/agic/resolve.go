package agic

import (
	"cmp"
	"slices"
	"strings"

	"aksdoctor/internal/lists"
	"aksdoctor/internal/traffic"
)

func (l *Listener) model() *traffic.Listener {
	listener := &traffic.Listener{Name: l.Name, Port: l.Port, Protocol: traffic.HTTP, Hosts: l.Hosts, Wildcard: traffic.Glob, Private: l.Private}
	if l.TCP {
		listener.Protocol = traffic.TCP
	} else if l.HTTPS {
		listener.Protocol = traffic.HTTPS
	}
	return listener
}

func (r Route) model() *traffic.Route {
	route := &traffic.Route{Path: r.pathMatch()}
	if r.Redirect != "" {
		route.Redirect = &traffic.Redirect{Status: 301, Protocol: traffic.HTTPS, Port: r.RedirectPort}
		if r.RedirectPort == 0 {
			route.Redirect.URL = cmp.Or(r.RedirectURL, "where "+r.Redirect+" says")
		}
	}
	return route
}

// pathMatch follows the gateway: a trailing * matches any ending, and case is ignored.
func (r Route) pathMatch() traffic.PathMatch {
	stem, isPrefix := strings.CutSuffix(r.Path, "*")
	match := traffic.PathMatch{Value: stem, Written: r.Path, IgnoreCase: true}
	if !isPrefix && r.Path != "" {
		match.Type = traffic.Exact
	}
	return match
}

// byPriority orders the listeners that have a rule as the gateway tries them. With no priorities, those with hosts come first.
func byPriority(listeners []*Listener) []*Listener {
	used := lists.Where(listeners, func(l *Listener) bool { return len(l.Routes) > 0 })
	slices.SortStableFunc(used, func(a, b *Listener) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(min(len(b.Hosts), 1), min(len(a.Hosts), 1)))
	})
	return used
}

// Match is the listener and the route that take a request. With no listener, nothing answers.
type Match struct {
	Listener *Listener
	Route
}

// place identifies a route by what it answers.
type place struct{ listener, path string }

// Routing answers requests through the traffic model, in AGIC's own terms.
type Routing struct {
	Listeners []*Listener

	model   traffic.Routing
	origins map[*traffic.Route]Match
	places  map[place]bool
}

// NewRouting indexes listeners.
func NewRouting(listeners []*Listener) Routing {
	r := Routing{Listeners: byPriority(listeners), origins: map[*traffic.Route]Match{}, places: map[place]bool{}}
	var converted []*traffic.Listener
	for _, l := range r.Listeners {
		listener, address := l.model(), l.Address()
		for _, own := range l.Routes {
			route := own.model()
			listener.Routes, r.origins[route], r.places[place{address, own.Path}] = append(listener.Routes, route), Match{l, own}, true
		}
		converted = append(converted, listener)
	}
	r.model = traffic.NewRouting(converted)
	return r
}

// Has reports whether there is a route for the same hosts, port and path.
func (r Routing) Has(m Match) bool { return r.places[place{m.Listener.Address(), m.Path}] }

// Resolve returns what takes a request.
func (r Routing) Resolve(request traffic.Request) Match {
	return r.origins[r.model.Resolve(request).Route]
}

// Follow returns what takes a request after a redirect to the HTTPS listener. Any other match stays as it is.
func (r Routing) Follow(request traffic.Request, m Match) Match {
	if m.RedirectPort == 0 {
		return m
	}
	request.Port = m.RedirectPort
	return r.Resolve(request)
}
