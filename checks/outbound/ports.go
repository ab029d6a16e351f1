package outbound

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// PortsShort checks that the outbound IPs have ports for every node.
var PortsShort = checks.New(checks.Doc{
	ID: "outbound-ports-short", Hop: checks.Egress, Title: "The outbound IPs have ports for every node",
	Reads: "allocatedOutboundPorts, each pool's maximum and surge, and the number of outbound IPs.",
	Means: "Ports per node times the most nodes, upgrade surge included, is more than 64,000 for each IP. Scaling or upgrading then fails.",
	Fix:   "Advice, with the numbers.",
}, checks.ForEach(traffic.AtNAT, egressByBalancer, func(p *checks.Pass, cluster *arm.Cluster) {
	if cluster.Network.LoadBalancer.Ports == 0 {
		return
	}
	ports := cluster.Network.LoadBalancer.Ports
	nodes, surge := aks.FullScale(cluster)
	addresses, ok := checks.Have(p, aks.OutboundAddresses(p.Snapshot))
	needed, supply := ports*(nodes+surge), addresses*aks.PortsPerIP
	if !ok || needed <= supply {
		return
	}
	p.Report(checks.Finding{Subject: checks.OnAzure(cluster.ID), Severity: checks.Warning,
		Summary: fmt.Sprintf("Outbound ports run out at %s, and the cluster can reach %d", text.Count(supply/ports, "node"), nodes+surge),
		Evidence: []string{fmt.Sprintf("%d ports × (%d nodes + %d surge) = %d", ports, nodes, surge, needed),
			fmt.Sprintf("%s × %d = %d", text.Count(addresses, "IP"), aks.PortsPerIP, supply)},
		Advice: fmt.Sprintf("Use %d outbound IPs, or lower allocatedOutboundPorts to %d.", (needed+aks.PortsPerIP-1)/aks.PortsPerIP, supply/(nodes+surge)/8*8)})
}))

var withMetrics = egressByBalancer.Where(func(p *checks.Pass, _ *arm.Cluster) bool {
	metrics, _ := checks.Have(p, p.SNAT.At(aks.Balancer(p.NodeGroup)))
	hasPoints := func(series arm.Series) bool { return len(series.Points) > 0 }
	return slices.ContainsFunc(metrics, func(metric arm.Metric) bool { return slices.ContainsFunc(metric.Series, hasPoints) })
})

// SNATExhausted checks that no outbound connection failed for want of a port.
var SNATExhausted = checks.New(checks.Doc{
	ID: "outbound-snat-exhausted", Hop: checks.Egress, Title: "No outbound connection failed for want of a port",
	Reads: "The load balancer's SnatConnectionCount for the last hour. With no data the check is skipped.",
	Means: "Outbound connections failed because a node had used all of its SNAT ports. From 1% of connections it is an error.",
	Fix:   "Advice, with the numbers.",
}, checks.ForEach(traffic.AtNAT, withMetrics, func(p *checks.Pass, cluster *arm.Cluster) {
	balancer := aks.Balancer(p.NodeGroup)
	var failed, total float64
	for _, metric := range p.SNAT.At(balancer).Value {
		for _, series := range metric.Series {
			isFailed := slices.ContainsFunc(series.Dimensions, func(d arm.Word) bool { return strings.EqualFold(d.Value, "failed") })
			for _, point := range series.Points {
				total += point.Total
				if isFailed {
					failed += point.Total
				}
			}
		}
	}
	if failed == 0 {
		return
	}
	ports := "chosen by Azure, at most 1024"
	if n := cluster.Network.LoadBalancer.Ports; n > 0 {
		ports = strconv.Itoa(n)
	}
	p.Report(checks.Finding{Subject: checks.OnAzure(balancer), Severity: checks.ErrorIf(failed*100 >= total),
		Summary:  fmt.Sprintf("%.0f outbound connections failed for want of a SNAT port in the last hour", failed),
		Evidence: []string{fmt.Sprintf("%.0f of %.0f connections failed", failed, total), "ports per node: " + ports},
		Advice:   "Reuse connections, raise allocatedOutboundPorts with more outbound IPs, lower the idle timeout, or move to a NAT gateway."})
}))

// RuleDrift checks that the outbound rule is as the cluster sets it.
var RuleDrift = checks.New(checks.Doc{
	ID: "outbound-rule-drift", Hop: checks.Egress, Title: "The outbound rule is as the cluster sets it",
	Reads: "The load balancer's outbound rule beside the cluster's load balancer profile.",
	Means: "Someone edited the rule on the load balancer itself. AKS reverts that at its next reconcile.",
	Fix:   "Advice, with the command that makes the edit last.",
}, checks.ForEach(traffic.AtNAT, egressByBalancer, func(p *checks.Pass, cluster *arm.Cluster) {
	balancer, ok := checks.Have(p, p.Balancers.At(aks.Balancer(p.NodeGroup)))
	if !ok || cluster.State != arm.Succeeded || balancer.State.Busy() || len(balancer.OutboundRules) == 0 {
		return
	}
	profile, frontends := cluster.Network.LoadBalancer, arm.Index(balancer.Frontends)
	var evidence, flags []string
	for _, part := range balancer.OutboundRules {
		rule := part.Props
		if !strings.HasPrefix(part.Name, "aksOutboundRule") {
			evidence = append(evidence, "rule "+part.Name+" is not AKS's")
			continue
		}
		if rule.Ports != profile.Ports {
			evidence = append(evidence, fmt.Sprintf("the rule has %d ports per node, and the cluster says %d", rule.Ports, profile.Ports))
			flags = append(flags, "--load-balancer-outbound-ports", strconv.Itoa(rule.Ports))
		}
		if idle := cmp.Or(profile.IdleMinutes, 30); rule.IdleMinutes != 0 && rule.IdleMinutes != idle {
			evidence = append(evidence, fmt.Sprintf("the rule's idle timeout is %d minutes, and the cluster says %d", rule.IdleMinutes, idle))
			flags = append(flags, "--load-balancer-idle-timeout", strconv.Itoa(rule.IdleMinutes))
		}
		for _, ref := range rule.Frontends {
			if ip := frontends.At(ref).Props.PublicIP.ID; ip != "" && !arm.Has(append(arm.IDs(profile.Effective), profile.Owned()...), ip) {
				evidence = append(evidence, "the rule uses "+string(ip)+", which the cluster does not name")
			}
		}
	}
	if len(evidence) == 0 {
		return
	}
	f := checks.Finding{Subject: checks.OnAzure(balancer.ID), Severity: checks.Warning, Summary: "AKS will revert edits to the load balancer's outbound rule",
		Evidence: evidence, Advice: "Make the change on the cluster instead."}
	if len(flags) > 0 {
		f.Snippet = fixes.AzAKS(cluster, "update", flags...)
	}
	p.Report(f)
}))
