package traffic

import (
	"regexp/syntax"
	"slices"
	"strings"
)

// routeIndex finds the few routes of a large listener whose path may take a request, so that it need not try them all.
type routeIndex struct {
	// byStart holds positions by the text in lower case that a route's paths start with, and lengths are those texts'.
	byStart map[string][]int
	lengths []int
	size    int
}

// fewRoutes is how many are tried faster than they are looked up.
const fewRoutes = 16

func newRouteIndex(routes []*Route) routeIndex {
	index := routeIndex{byStart: map[string][]int{}, size: len(routes)}
	for i, route := range routes {
		start := strings.ToLower(route.certainStart())
		index.byStart[start], index.lengths = append(index.byStart[start], i), append(index.lengths, len(start))
	}
	slices.Sort(index.lengths)
	index.lengths = slices.Compact(index.lengths)
	return index
}

// certainStart is text that every path of the route starts with. It is "" for one that can raise a doubt on any request.
func (r *Route) certainStart() string {
	switch path := r.Path; {
	case r.HasUnseenValue() || path.Type == Regexp && path.Pattern == nil:
		return ""
	case path.Type == Regexp:
		return literalStart(path.Value)
	}
	return strings.TrimSuffix(r.Path.Value, "/")
}

func literalStart(expression string) string {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return ""
	}
	if parsed.Op == syntax.OpConcat {
		parsed = parsed.Sub[0]
	}
	if parsed.Op != syntax.OpLiteral {
		return ""
	}
	return string(parsed.Rune)
}

// candidates lists, in order, the routes of a listener that may take a path.
func (r *Routing) candidates(listener *Listener, path string) []*Route {
	index := r.indexes[listener]
	if index.size == 0 || index.size != len(listener.Routes) {
		return listener.Routes
	}
	var positions []int
	path = strings.ToLower(path)
	for _, length := range index.lengths {
		if length <= len(path) {
			positions = append(positions, index.byStart[path[:length]]...)
		}
	}
	slices.Sort(positions)
	routes := make([]*Route, len(positions))
	for i, position := range positions {
		routes[i] = listener.Routes[position]
	}
	return routes
}
