package gateway

import (
	"fmt"
	"slices"

	"aksdoctor/checks"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/gatewayapi"
)

// RedirectLoop checks that no route redirects a request to itself.
var RedirectLoop = checks.New(checks.Doc{
	ID: "route-redirect-loop", Hop: checks.Ingress, Title: "No route redirects a request to itself",
	Reads: "The redirects of each HTTPRoute, beside the listeners that it attaches to.",
	Means: "A redirect to HTTPS is also attached to the HTTPS listener and wins there, so browsers give up.",
	Fix:   "Advice.",
}, checks.ForEach(traffic.AtRule, served, func(p *checks.Pass, gateway *gatewayapi.Gateway) {
	door := gateway.Door
	for match := range door.Wanted.Routes() {
		// Under a wildcard, only names that no other route serves would loop.
		namesHost := len(match.Listener.Hosts) > 0 && !slices.ContainsFunc(match.Listener.Hosts, traffic.IsWildcard)
		if match.Route.Redirect == nil || !namesHost {
			continue
		}
		request := match.Example()
		if match.Route.Loops(request) && door.Wanted.Resolve(request).Route == match.Route {
			p.Report(checks.Finding{
				Subject:  checks.OnSource(match.Route.Source),
				Detail:   match.URL(),
				Door:     door,
				Severity: checks.ErrorIf(len(match.Listener.Routes) == 1),
				Hosts:    match.Listener.Hosts,
				Summary:  fmt.Sprintf("%s redirects %s to itself", match.Route.Source, match.URL()),
				Evidence: []string{"it is attached to listener " + match.Listener.Name},
				Advice:   "Set the parent's sectionName to the HTTP listener.",
			})
		}
	}
}))
