package checks

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

var agicConflict = &Check{Doc{
	ID: "agic-conflict", Hop: AGIC, Title: "The gateway has one writer",
	Reads: "Each AGIC's gateway, the cluster that the gateway's tag names, and the addresses in its pools.",
	Means: "Two controllers or two clusters write one gateway, and each erases the other's routes. A tag that names a deleted cluster is no conflict by itself, and neither is an AGIC that is scaled to zero.",
	Fix:   "Advice. No fix that wakes AGIC is offered while this fails.",
}, func(p *Pass) {
	for _, site := range p.sites() {
		if p.unknown(cmp.Or(site.Gateway.Why(), p.targetsUnknown(site))) {
			continue
		}
		f := Finding{Subject: onAzure(site.GatewayID), Site: site, Severity: Error, Hosts: site.Hosts(),
			Advice: "Give each AGIC its own gateway, or stop one. To share a gateway, both need shared mode and prohibited targets.",
			causes: []effect{contested(site), notSyncing(site), refused(site, passingRefusal)}}
		rivals := slices.DeleteFunc(slices.Clone(p.all), func(other *agic.Site) bool { return !other.GatewayID.Is(site.GatewayID) || !writes(other) })
		switch {
		case len(rivals) > 1 && slices.ContainsFunc(rivals, func(s *agic.Site) bool { return len(s.Targets) == 0 }):
			f.Site, f.causes = rivals[0], nil
			for _, rival := range rivals {
				f.causes = append(f.causes, contested(rival), notSyncing(rival), refused(rival, passingRefusal))
			}
			f.Summary = fmt.Sprintf("%d AGICs write %s", len(rivals), site.GatewayID.Label())
			f.Evidence = names(rivals, func(s *agic.Site) string { return "Deployment " + s.Key.String() + " writes it" })
			p.report(f)
		case site.Gateway.OK() && len(site.Targets) == 0:
			f.Evidence = p.otherCluster(site)
			if f.Evidence != nil {
				f.Summary = "Another cluster writes " + site.GatewayID.Label() + " too"
				p.report(f)
			}
		}
	}
}}

func writes(site *agic.Site) bool { return site.Deployment.OK() && site.Deployment.Value.Replicas > 0 }

// otherCluster is the evidence that another cluster's AGIC wrote last.
func (p *Pass) otherCluster(site *agic.Site) []string {
	tag := agic.OtherClusterTag(p.Snapshot, site.Gateway.Value)
	tagged := p.TaggedClusters.At(tag)
	// An AGIC that cannot derive the tag leaves an old one in place, so then the tag alone proves nothing.
	_, writesTag := agic.ClusterTag(p.NodeGroup)
	switch {
	case tagged.Absent() || p.unknown(p.Cluster.Why()):
	case !inStep(site) || tagged.OK() && writesTag:
		return []string{"its tag ingress-for-aks-cluster-id names " + string(tag), quoted("that cluster cannot be read", tagged.Why()),
			"if that cluster no longer runs AGIC, remove the tag with: " + text.Command("az", "tag", "update", "--subscription", site.GatewayID.Subscription(),
				"--resource-id", string(site.GatewayID), "--operation", "Delete", "--tags", "ingress-for-aks-cluster-id="+string(tag))}
	default:
		p.unknown(tagged.Why())
	}

	ranges := p.clusterRanges()
	var servers []string
	for _, pool := range site.Gateway.Value.Pools {
		if agic.IsPool(pool.Name) {
			servers = append(servers, pool.Props.Servers()...)
		}
	}
	servers = slices.DeleteFunc(servers, func(server string) bool { return p.probes[site].cutOff[server] }) // a deleted cluster's
	ours := func(server string) bool { return network.Within(ranges, network.IPv4(server)) }
	synced := slices.ContainsFunc(site.Routes, func(pair agic.Pair) bool { return pair.Standing == agic.InStep && len(pair.Servers) > 0 })
	servers = text.Set(servers)
	if len(ranges) == 0 || len(servers) < 2 || synced || slices.ContainsFunc(servers, ours) {
		return nil
	}
	return []string{"every address in AGIC's pools lies outside this cluster's ranges: " + brief(servers)}
}

// clusterRanges lists where this cluster's pods can be. It is empty unless all of that is known.
func (f *facts) clusterRanges() []netip.Prefix {
	var ranges []netip.Prefix
	for _, id := range aks.Subnets(f.Snapshot) {
		subnet := f.Subnet(id)
		if !subnet.OK() {
			return nil
		}
		ranges = append(ranges, network.Prefixes(append(subnet.Value.Ranges(), f.Cluster.Value.Network.PodCIDR)...)...)
	}
	return ranges
}

var agicTargetProhibited = &Check{Doc{
	ID: "agic-target-prohibited", Hop: AGIC, Title: "No prohibited target hides an Ingress",
	Reads: "AGIC's shared mode, the AzureIngressProhibitedTargets, and the Ingresses.",
	Means: "On a shared gateway, a prohibited target makes AGIC drop matching paths silently. With no target at all, shared mode turns itself off.",
	Fix:   "Advice: add narrow targets first, and only then delete a wide one.",
}, func(p *Pass) {
	const narrow = "apiVersion: appgw.ingress.k8s.io/v1\nkind: AzureIngressProhibitedTarget\nmetadata:\n  name: not-agic\nspec:\n  hostname: HOST-THAT-IS-NOT-AGICS\n"
	for _, site := range p.sitesWhere(func(s *agic.Site) bool { return !p.unknown(s.Unknown) && s.Shared }) {
		if p.unknown(cmp.Or(p.Targets.Why(), p.Ingresses.Why())) {
			continue
		}
		p.partial()
		if len(site.Targets) == 0 {
			p.report(Finding{Subject: onAGIC(site), Site: site, Severity: Warning, Summary: "AGIC's shared mode is off, because it has no prohibited target",
				Evidence: []string{"with no target in a watched namespace, AGIC replaces all of the gateway's routing"},
				Advice:   "Add a target for each host that is not AGIC's.", Snippet: narrow})
		}
		for target, hidden := range group(site.Wanted.Hidden, func(h agic.Hidden) snapshot.Key { return h.Target.Key }) {
			p.report(Finding{Subject: Subject{Resource: kube.ProhibitedTargets.Named(target.Namespace, target.Name).String()}, Site: site, Severity: Error,
				Summary: fmt.Sprintf("Prohibited target %s keeps %s off the gateway", target.Name, text.Count(len(hidden), "path")),
				Evidence: capped(names(hidden, func(h agic.Hidden) string {
					return fmt.Sprintf("%s%s of Ingress %s", h.Host, h.Path, h.Ingress.Key)
				})),
				Hosts:   names(hidden, func(h agic.Hidden) string { return h.Host }),
				Advice:  "First add a target for each host that is not AGIC's, and only then delete this one: with no target, AGIC erases every other route.",
				Snippet: narrow})
		}
	}
}}
