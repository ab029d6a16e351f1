package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	tea "charm.land/bubbletea/v2"
	"k8s.io/utils/ptr"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/report"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// route is a line of the routes view.
type route struct {
	url, ingress string
	service      snapshot.Key
	// pair is set for a route of AGIC's.
	pair *agic.Pair
	site *agic.Site
}

func (m *model) routes() []route {
	var routes []route
	for _, site := range m.feed.All.Sites {
		for i, pair := range site.Routes {
			routes = append(routes, route{pair.URL(), pair.Wanted.Backend.Ingress.Key.String(), pair.Wanted.Backend.Service, &site.Routes[i], site})
		}
		for i, pair := range site.Foreign {
			routes = append(routes, route{url: pair.URL(), ingress: "(hand-made)", pair: &site.Foreign[i], site: site})
		}
	}
	for _, ingress := range aks.RoutedIngresses(&m.feed.Kube) {
		for _, rule := range ingress.Rules {
			for _, path := range rule.Paths {
				routes = append(routes, route{url: cmp.Or(rule.Host, "*") + path.Path, ingress: ingress.Key.String(), service: ingress.Sibling(path.Backend.Service)})
			}
		}
	}
	for _, service := range aks.Balanced(m.feed.Snapshot) {
		routes = append(routes, route{url: serviceURL(service), ingress: "(LoadBalancer)", service: service.Key})
	}
	namespace := m.Doctor.Filter.Namespace
	return slices.DeleteFunc(routes, func(r route) bool { return namespace != "" && r.service.Namespace != namespace })
}

// columns lays out a line of the routes view. The URL and the Ingress share what the others leave.
func (m *model) columns(mark, address, ingress, pool, endpoints, health string) string {
	const narrow, state = 5, 15
	free := max(m.lists[routesView].width-2*narrow-state-8, 20)
	first := min(free*2/3, 70)
	if over := ansi.StringWidth(address) - first; over > 0 { // the end of the path tells routes apart
		address = ansi.TruncateLeft(address, over+1, "…")
	}
	return strings.Join([]string{mark, pad(address, first), pad(ingress, min(free-first, 50)), pad(pool, narrow), pad(endpoints, narrow), health}, " ")
}

// A wildcard stands for any name, so one is made up to trace it by.
var wildcards = strings.NewReplacer("*", "any", "?", "x")

func (m *model) routeRows() []row {
	if m.feed.Diagnosis == nil {
		return m.waitingRows()
	}
	verdicts := map[*agic.Site]agic.Verdicts{}
	for _, site := range m.feed.All.Sites {
		verdicts[site] = agic.NewVerdicts(m.feed.Health.At(site.GatewayID).Value)
	}
	var rows []row
	for _, r := range m.routes() {
		endpoints := m.feed.EndpointsOf(r.service)
		ready, notReady := endpoints.Value.Count()
		pool, pods := "-", fmt.Sprintf("%d/%d", ready, ready+notReady)
		if endpoints.Unknown() {
			pods = "?"
		}
		if r.pair != nil && r.pair.Live.Redirect == "" && r.site.Gateway.OK() {
			pool = strconv.Itoa(len(r.pair.Servers))
		}
		mark, health := r.health(verdicts[r.site], endpoints)
		address := wildcards.Replace(strings.TrimSuffix(text.Line(r.url), "*"))
		rows = append(rows, row{key: r.url + r.ingress,
			draw:  func() string { return m.columns(mark, text.Line(r.url), text.Line(r.ingress), pool, pods, health) },
			terms: r.url + " " + r.ingress + " " + health, title: text.Line(r.url), url: address,
			page: func(p *report.Page) { m.routePage(p, r) }, enter: func() tea.Cmd { return m.trace(address) }})
	}
	if len(rows) == 0 {
		return []row{{text: report.Faint.Render("No Ingress of AGIC or app routing, and no LoadBalancer Service, was read.")}}
	}
	return rows
}

func (r route) health(verdicts agic.Verdicts, endpoints snapshot.Read[*snapshot.Endpoints]) (mark, words string) {
	ready, _ := endpoints.Value.Count()
	switch {
	case r.pair == nil:
	case r.site.Gateway.Absent():
		return report.Bad, "no gateway"
	case r.site.Gateway.Unknown():
		return report.Unsure, "gateway unread"
	case r.site.Gateway.Value.Stopped():
		return report.Bad, "gateway stopped"
	case r.pair.Wanted.Backend == nil:
		return report.Warn, "will be erased"
	case r.pair.Standing == agic.Gone:
		return report.Bad, "not on gateway"
	case r.pair.Standing == agic.Stale:
		return report.Warn, "pool differs"
	case r.pair.Live.Redirect != "":
		return report.Good, "redirect"
	}
	switch {
	case endpoints.Unknown():
		return report.Unsure, "pods unread"
	case ready == 0:
		return report.Bad, "no ready pod"
	case r.pair == nil:
		return report.Good, "pods ready"
	}
	switch up, down := verdicts.Tally(r.pair.Live); {
	case up+down == 0:
		return report.Unsure, "not probed"
	case up == 0:
		return report.Bad, "probe fails"
	case down > 0:
		return report.Warn, fmt.Sprintf("%d of %d healthy", up, up+down)
	}
	return report.Good, "healthy"
}

// routePage shows a route as a diff, from what the Ingress calls for to what the gateway has.
func (m *model) routePage(p *report.Page, r route) {
	p.Field("Ingress", text.Line(r.ingress))
	p.Field("Service", text.Line(r.service.String()))
	if r.pair == nil {
		return
	}
	describe := func(route agic.Route, servers []string) []string {
		if route.Redirect != "" {
			return []string{"redirect to HTTPS"}
		} else if route.Pool == "" {
			return nil
		}
		return append([]string{"pool " + route.Pool}, servers...)
	}
	wanted, live := describe(r.pair.Wanted, ptr.Deref(r.pair.Wanted.Backend, agic.Backend{}).Addresses), describe(r.pair.Live, r.pair.Servers)
	var diff strings.Builder
	for _, line := range wanted {
		diff.WriteString(text.If(slices.Contains(live, line), "  ", "- ") + text.Line(line) + "\n")
	}
	for _, line := range live {
		if !slices.Contains(wanted, line) {
			diff.WriteString("+ " + text.Line(line) + "\n")
		}
	}
	if !r.site.Gateway.Unknown() {
		if !slices.Equal(wanted, live) {
			p.Field("Gateway", report.Faint.Render("- wanted, and not there   + there, and not wanted"))
		}
		p.Diff(text.If(slices.Equal(wanted, live), "Gateway", ""), diff.String())
	}
}
