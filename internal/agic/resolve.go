package agic

import (
	"slices"
	"strings"
)

// Request is what a gateway routes by.
type Request struct {
	Host    string
	Port    int32
	Private bool
	Path    string
}

// Match is the listener and the route that take a request. With no listener, nothing answers.
type Match struct {
	Listener *Listener
	Route
}

// URL shows the route as a person would type it.
func (m Match) URL() string { return m.Listener.URL(m.Path) }

// Routing is a gateway's listeners, indexed to answer requests.
type Routing struct {
	Listeners []*Listener
	byHost    map[string][]*Listener
	wildcards []*Listener
	places    map[place]bool
}

// place identifies a route by what it answers.
type place struct{ listener, path string }

// NewRouting indexes listeners. One that no rule uses takes no request.
func NewRouting(listeners []*Listener) Routing {
	r := Routing{Listeners: listeners, byHost: map[string][]*Listener{}, places: map[place]bool{}}
	for _, l := range listeners {
		address := l.Address()
		for _, route := range l.Routes {
			r.places[place{address, route.Path}] = true
		}
		switch {
		case len(l.Routes) == 0:
		case l.HasWildcard():
			r.wildcards = append(r.wildcards, l)
		default:
			for _, host := range l.Hosts {
				r.byHost[strings.ToLower(host)] = append(r.byHost[strings.ToLower(host)], l)
			}
		}
	}
	return r
}

// Has reports whether there is a route for the same hosts, port and path.
func (r Routing) Has(m Match) bool { return r.places[place{m.Listener.Address(), m.Path}] }

// Pick returns the listener that gets a request: of those that accept it, the one whose rule comes first.
func (r Routing) Pick(request Request) *Listener {
	var picked *Listener
	for _, l := range slices.Concat(r.byHost[strings.ToLower(request.Host)], r.wildcards) {
		accepts := l.Port == request.Port && l.Private == request.Private && l.Accepts(request.Host)
		if accepts && (picked == nil || l.before(picked)) {
			picked = l
		}
	}
	return picked
}

// Resolve returns what takes a request.
func (r Routing) Resolve(request Request) Match {
	listener := r.Pick(request)
	if listener == nil {
		return Match{}
	}
	route, _ := listener.Route(request.Path)
	return Match{listener, route}
}

// Follow returns what takes a request after a redirect to the HTTPS listener. Any other match stays as it is.
func (r Routing) Follow(request Request, m Match) Match {
	if m.RedirectPort == 0 {
		return m
	}
	request.Port = m.RedirectPort
	return r.Resolve(request)
}
