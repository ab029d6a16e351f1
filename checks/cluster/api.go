package cluster

import (
	"cmp"
	"slices"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// connection is how this machine failed to connect to the API server, or "" if it did connect.
var connection checks.Input[string] = func(p *checks.Pass) []string {
	hasAnswered := p.SystemNodes.OK() || p.Ingresses.OK() || p.LoadBalancers.OK()
	if p.Unreachable == "" && !hasAnswered && p.Unknown(cmp.Or(p.Ingresses.Why(), p.SystemNodes.Why())) {
		return nil
	}
	return []string{p.Unreachable}
}

// APIUnreachable checks that this machine reaches the API server.
var APIUnreachable = checks.New(checks.Doc{
	ID: "cluster-api-unreachable", Hop: checks.Cluster, Title: "This machine reaches the API server",
	Reads: "How the connection failed, and the cluster in Azure. That is found by the API server's host name, by the ID that was last seen for the context, or by --name.",
	Means: "The cluster is stopped, is private, or admits listed addresses only. That says nothing about its own traffic, so it is a warning.",
	Fix:   "Advice.",
}, checks.ForEach(traffic.AtCluster, connection, func(p *checks.Pass, failure string) {
	if failure == "" {
		return
	}
	cluster, ok := checks.Have(p, p.Cluster)
	if !ok {
		return
	}
	const cannot = "This machine cannot reach the API server"
	f := checks.Finding{Subject: checks.OnAzure(cluster.ID), Severity: checks.Warning, Evidence: []string{text.Quoted("the connection", failure)}}
	switch api, hasNoName := cluster.APIServer, text.ContainsAny(failure, "no such host"); {
	case cluster.Power.Stopped():
		f.Summary, f.Because = cannot+", since the cluster is stopped", []checks.Effect{checks.ClusterStopped}
	case api.Private:
		f.Summary = cannot + ", which is private"
		f.Evidence = append(f.Evidence, text.If(hasNoName,
			"its name is in a private zone, which this machine's DNS does not see", "its address is inside the cluster's network"))
		f.Advice = "Work from the cluster's network, a peered one or a VPN into it. For one command, Azure can run kubectl for you."
		f.Snippet = fixes.AzAKS(cluster, "command invoke", "--command", "kubectl get nodes")
	case len(api.AuthorizedRanges) > 0 && !hasNoName:
		f.Summary = cannot + ", which admits only " + text.Brief(api.AuthorizedRanges)
		f.Evidence = append(f.Evidence, "it drops any other caller without an answer; Azure does not show this machine's public address")
		f.Advice = "Connect from one of those ranges, or put your public address in place of YOUR_ADDRESS. The command replaces the whole list."
		f.Snippet = fixes.AuthorizeCommand(cluster, append(slices.Clip(api.AuthorizedRanges), "YOUR_ADDRESS/32"))
	default:
		p.Unknown("the cluster runs and is open to any address, so look at this machine's DNS, proxy and VPN: " + failure)
		return
	}
	p.Report(f)
}))
