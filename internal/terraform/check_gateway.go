package terraform

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic/agic"
)

var gatewayOverwritesAGIC = check{checks.Doc{
	ID: "tf-gateway-overwrites-agic", Hop: checks.AppGateway, Title: "Terraform leaves AGIC's routing alone",
	Reads: "In source, the ignore_changes of each gateway that AGIC manages. In a plan, the gateway's pools, listeners and rules before and after.",
	Means: "The apply replaces what AGIC wrote, and AGIC does not notice, so every site stays down until it restarts.",
	Fix:   "Completes ignore_changes.",
}, func(p *pass) {
	for _, gateway := range p.ofType(gatewayType) {
		if managed := p.managed(gateway); gateway.data || managed == no {
			continue
		} else if p.planned {
			p.plannedOverwrite(gateway)
		} else {
			p.missingIgnores(gateway, managed)
		}
	}
}}

// managed says whether an AGIC writes a gateway.
func (p *pass) managed(gateway *resource) truth {
	answer := certain(len(agicParts(gateway.before)) > 0 || p.liveAGIC(gateway) != nil ||
		strings.Contains(gateway.before.get("tags").flat()+gateway.values.get("tags").flat(), "managed-by-k8s-ingress"))
	for _, c := range p.clusters {
		answer = max(answer, min(c.exists, c.addon, c.gatewayID.set(), same(c.gatewayID.text(), gateway.id())))
	}
	for _, release := range p.helmAGICs() {
		given := settings(release)
		named := slices.ContainsFunc(strings.FieldsFunc(given.flat(), func(r rune) bool { return strings.ContainsRune("\n\r\"': /", r) }),
			func(word string) bool { return strings.EqualFold(word, gateway.named("name")) }) || strings.Contains(given.flat(), gateway.id())
		if named {
			answer = max(answer, release.exists)
		} else if !given.IsWhollyKnown() || !text.ContainsAny(given.flat(), "appgw") {
			answer = max(answer, maybe)
		}
	}
	return answer
}

func (p *pass) missingIgnores(gateway *resource, managed truth) {
	missing := slices.DeleteFunc(slices.Clone(fixes.AGICCollections), gateway.ignores)
	if !p.holds(min(managed, certain(len(missing) > 0)), gateway, "whether AGIC manages it") {
		return
	}
	f := checks.Finding{Severity: checks.Error, Summary: "The next apply overwrites what AGIC wrote on gateway " + gateway.named("name"),
		Evidence: []string{"ignore_changes lacks " + strings.Join(missing, ", ")}, Advice: "Let AGIC own those arguments.", Snippet: fixes.IgnoreChanges().Terraform}
	switch strings.Join(missing, " ") {
	case "tags":
		f.Severity, f.Summary = checks.Info, "Each apply removes AGIC's tags from gateway "+gateway.named("name")
	case "rewrite_rule_set", "rewrite_rule_set tags":
		f.Severity, f.Summary = checks.Warning, "The next apply removes any rewrite rule set that AGIC wrote on gateway "+gateway.named("name")
	default:
		if site := p.liveAGIC(gateway); site != nil {
			f.Hosts = site.Hosts()
		}
	}
	p.report(f, gateway, "lifecycle.ignore_changes", gateway.ignore(missing))
}

// part is something that AGIC wrote on a gateway.
type part struct {
	collection, name string
	hosts            []string
}

const (
	pools     = "backend_address_pool"
	listeners = "http_listener"
)

var agicName = regexp.MustCompile(`(rr|url)-[0-9a-f]{32}$|^[\w-]*?(bp|pb)-.+-.+-.+-|sslr-|cert-.+-|^crd-`)

func agicParts(gateway value) []part {
	var parts []part
	for _, collection := range []string{pools, listeners} {
		for _, item := range gateway.get(collection).items() {
			name := item.get("name").text()
			if collection == listeners && agic.IsListener(name) || collection == pools && agic.IsPool(name) {
				parts = append(parts, part{collection, name, strings.Fields(item.get("host_name").flat() + item.get("host_names").flat())})
			}
		}
	}
	if len(parts) == 0 { // the other names are too plain to tell by themselves
		return nil
	}
	for _, collection := range []string{"request_routing_rule", "url_path_map", "backend_http_settings", "probe", "redirect_configuration", "ssl_certificate", "rewrite_rule_set"} {
		for _, item := range gateway.get(collection).items() {
			if name := item.get("name").text(); agicName.MatchString(name) {
				parts = append(parts, part{collection: collection, name: name})
			}
		}
	}
	return parts
}

func hostsIn(parts []part) []string {
	var hosts []string
	for _, part := range parts {
		hosts = append(hosts, part.hosts...)
	}
	return text.Set(hosts)
}

// kept lists the names that a collection will have, and whether all of them are known.
func kept(gateway value, collection string) (names map[string]bool, known bool) {
	names, known = map[string]bool{}, true
	for _, item := range gateway.get(collection).items() {
		names[item.get("name").text()], known = true, known && item.get("name").IsKnown()
	}
	return names, known
}

func (p *pass) plannedOverwrite(gateway *resource) {
	if gateway.replaced {
		return
	}
	written := agicParts(gateway.before)
	lost, fault := map[string][]part{}, no
	for _, collection := range fixes.AGICCollections {
		before, seen := kept(gateway.before, collection)
		after, known := kept(gateway.values, collection)
		if collection == "tags" || seen && known && maps.Equal(before, after) { // the provider sends only what changes
			continue
		}
		if !seen && (collection == pools || collection == listeners) {
			fault = max(fault, maybe)
		}
		for _, part := range slices.Concat(written, p.liveParts(gateway)) {
			if part.collection == collection && !after[part.name] {
				after[part.name], lost[collection], fault = true, append(lost[collection], part), max(fault, maybe, certain(known))
			}
		}
	}
	if !p.holds(fault, gateway, "the names of its pools and listeners") {
		return
	}
	f := checks.Finding{Severity: checks.Error, Hosts: hostsIn(lost[listeners]), Advice: "Do not apply. Add this to the gateway, and plan again.", Snippet: fixes.IgnoreChanges().Terraform,
		Summary: fmt.Sprintf("This apply removes %s and %s that AGIC wrote", text.Count(len(lost[pools]), "pool"), text.Count(len(lost[listeners]), "listener"))}
	if len(lost[pools])+len(lost[listeners]) == 0 {
		f.Summary = "This apply removes settings that AGIC's routes depend on"
	} else if len(f.Hosts) > 0 {
		f.Summary += ", and takes down " + text.List(f.Hosts, 3)
	}
	for _, collection := range slices.Sorted(maps.Keys(lost)) {
		var names []string
		for _, part := range lost[collection] {
			names = append(names, part.name)
		}
		f.Evidence = append(f.Evidence, collection+": "+text.List(names, 20))
	}
	p.report(f, gateway, "", edit{})
}

var gatewayDeleted = check{checks.Doc{
	ID: "tf-gateway-deleted", Hop: checks.AppGateway, Title: "The plan keeps AGIC's gateway",
	Reads: "A plan's actions on each gateway and cluster.",
	Means: "The plan replaces or deletes a gateway that AGIC manages, or disables an add-on that created its gateway, which deletes it.",
	Fix:   "Advice.",
}, func(p *pass) {
	for _, r := range p.resources {
		if !p.planned || r.data || r.forgotten {
			continue
		}
		f := checks.Finding{Severity: checks.Error}
		switch {
		case r.kind == gatewayType && p.holds(min(p.managed(r), certain(r.replaced || r.deleted)), r, "whether AGIC manages it"):
			f.Summary = "This apply " + text.If(r.replaced, "replaces", "deletes") + " gateway " + r.before.get("name").text() + ", with all that AGIC wrote"
			f.Hosts = hostsIn(slices.Concat(agicParts(r.before), p.liveParts(r)))
			f.Advice = "Every site is down until there is a gateway again and AGIC has been restarted. See which argument forces this, in terraform show."
		case r.isCluster() && !r.deleted:
			was, will := newCluster(r, r.before), newCluster(r, r.values)
			if was.addon == no || !p.holds(min(was.addon, was.gatewayID.set().not(), max(will.addon.not(), certain(r.replaced))), r, "whether the add-on stays") {
				continue
			}
			f.Summary = "This apply " + text.If(r.replaced, "replaces the cluster", "disables the add-on") + ", which deletes the gateway that AGIC created"
			f.Advice = "The gateway's public address goes with it. Keep the add-on, or first move the sites to a gateway of your own."
		default:
			continue
		}
		p.report(f, r, "", edit{})
	}
}}
