package dns

import (
	"slices"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// name is a private name, with what shows that the cluster needs it.
type name struct {
	network.Lookup
	isAPI  bool
	failed []snapshot.FailedCall
}

// names is the names of the network's private endpoints and of a private API server, and those that pods fail on.
var names checks.Input[name] = checks.Once(checks.Expand(checks.TheCluster, func(p *checks.Pass, cluster *arm.Cluster) []name {
	_, why := p.Network.Endpoints()
	p.Unknown(why)
	lookups := p.Network.PrivateNames()
	failed := map[string][]snapshot.FailedCall{}
	for _, call := range slices.Concat(checks.Calls(p)...) {
		for _, step := range call.Steps {
			if step.Lookup != nil && call.IsFailing() {
				lookups, failed[call.Host] = append(lookups, *step.Lookup), call.Failed
			}
		}
	}
	var all []name
	for _, lookup := range lookups {
		if !p.Unknown(lookup.Unknown) && lookup.Silent == "" {
			all = append(all, name{lookup, cluster.Serves(lookup.Host), failed[lookup.Host]})
		}
	}
	return all
}))

// isProven reports whether a name's outcome can be told. Behind a server that cannot be read, only a failure shows it.
func (n name) isProven(p *checks.Pass) bool {
	isClusterFailing := n.isAPI && (p.Cluster.Value.State == arm.Failed ||
		slices.ContainsFunc(p.SystemNodes.Value, func(node snapshot.Node) bool { return !node.Ready }))
	if n.Limit == "" || n.VNet != "" && (len(n.failed) > 0 || isClusterFailing) {
		return true
	}
	p.CannotTell(n.Limit)
	return false
}

// finding starts a finding about the name. It is an error where the cluster is seen to need the name.
func (n name) finding(subject arm.ID) checks.Finding {
	f := checks.Finding{
		Subject:  checks.OnAzure(subject),
		Severity: checks.ErrorIf(n.isAPI || len(n.failed) > 0),
		Evidence: []string{n.String(), n.Limit, checks.FailureWords(n.failed)},
		Causes:   n.effects(),
	}
	if n.isAPI {
		f.Evidence, f.Causes = append(f.Evidence, "it is the API server's name"), append(f.Causes, checks.ClusterFails)
	} else if n.Endpoint != nil {
		f.Evidence = append(f.Evidence, "it is the name of "+n.Endpoint.ID.Label())
	}
	return f
}

func (n name) effects() []checks.Effect {
	return []checks.Effect{checks.CannotReach(n.Host), checks.Misresolved(n.Host)}
}

// ZoneUnlinked checks that each private zone is linked where DNS is answered.
var ZoneUnlinked = checks.New(checks.Doc{
	ID: "dns-zone-unlinked", Hop: checks.Egress, Title: "Private zones are linked where DNS is answered",
	Reads: "The private endpoints in the cluster's network, their zones and links, and the way of a question through custom servers, " +
		"a firewall's DNS proxy, a private resolver and forwarding rules.",
	Means: "The name of a private endpoint or a private API server gets a public answer or none, because its zone is not linked to the network that answers. " +
		"It is an error for the API server or where a pod fails on the name. Behind a DNS server on a virtual machine, only such a failure proves it.",
	Fix: "Links the zone to that network (disruptive, and it must be named).",
}, checks.ForEach(traffic.AtDNS, namesAtOnce, func(p *checks.Pass, all []name) {
	faulty := lists.Where(all, func(n name) bool {
		return n.isProven(p) && (n.Outcome == network.Unlinked || n.Outcome == network.Zoneless)
	})
	slices.SortStableFunc(faulty, func(a, b name) int { return len(b.failed) - len(a.failed) })
	for _, alike := range lists.Group(faulty, func(n name) string { return n.Zone.Key() + n.VNet.Key() + text.If(n.Zone == "", n.Host, "") }) {
		if alike[0].Outcome == network.Zoneless {
			zoneless(p, alike[0])
		} else {
			p.Report(unlinked(alike))
		}
	}
}))

var namesAtOnce checks.Input[[]name] = func(p *checks.Pass) [][]name {
	if all := names(p); len(all) > 0 {
		return [][]name{all}
	}
	return nil
}

func unlinked(alike []name) checks.Finding {
	first := alike[0]
	f := first.finding(first.Zone)
	f.Detail = first.VNet.Key()
	for _, other := range alike[1:] {
		f.Evidence, f.Causes = append(f.Evidence, other.String()), append(f.Causes, other.effects()...)
	}
	f.Evidence = text.Capped(lists.Distinct(f.Evidence))
	f.Summary = "Private zone " + first.Zone.Name() + " is not linked to " + first.VNet.Name() + ", where the cluster's DNS is answered"
	switch astray, isAstray := lists.First(alike, func(n name) bool { return !n.LinkWouldDo }); {
	case first.VNet == "":
		f.Summary = "Private zone " + first.Zone.Name() + " is out of reach of the cluster's DNS"
		f.Advice = "No zone can be linked to a Virtual WAN hub. Have its firewall ask a private resolver in a network that the zone is linked to."
	case isAstray:
		f.Withheld = "The zone's record " + astray.Record + " is missing, or is not its endpoint's address. Mend that first, so that a link does not lead the name astray."
	default:
		f.Fix = fixes.LinkZone(first.Zone, first.VNet)
	}
	return f
}

// zoneless is for a name whose zone may be one that the person cannot read.
func zoneless(p *checks.Pass, n name) {
	if len(n.failed) == 0 {
		p.CannotTell("no private zone that you may read covers " + n.Host)
	}
	if n.Endpoint == nil {
		return
	}
	f := n.finding(n.Endpoint.ID)
	if len(n.failed) == 0 {
		f.Severity = checks.Info
	}
	f.Summary = "No private zone that you may read covers " + n.Endpoint.ID.Label()
	f.Advice = "Unless a zone elsewhere holds its name, create one, link it to " + n.VNet.Name() + ", and give the endpoint a zone group."
	p.Report(f)
}

// RecordMissing checks that each linked zone has the right record.
var RecordMissing = checks.New(checks.Doc{
	ID: "dns-record-missing", Hop: checks.Egress, Title: "Each private name has its record",
	Reads: "The record of each private endpoint's name in the linked zone, beside the endpoint's own address.",
	Means: "A linked zone lacks the record, so the name does not resolve at all, or the record has an address that no endpoint of that resource has.",
	Fix:   "Advice, with the command that has Azure keep the record.",
}, checks.ForEach(traffic.AtDNS, names, func(p *checks.Pass, n name) {
	isFaulty := slices.Contains([]network.Outcome{network.NoRecord, network.FallenBack, network.Stale}, n.Outcome)
	if !n.isProven(p) || !isFaulty {
		return
	}
	f := n.finding(n.Zone)
	f.Detail, f.Summary = n.Record, "Private zone "+n.Zone.Name()+" has no record for "+n.Host
	if n.Outcome == network.Stale {
		f.Summary = "The record for " + n.Host + " has " + n.Address.String() + ", which is not its endpoint's address"
	}
	f.Advice = "Add the record " + n.Record + " to that zone."
	if endpoint := n.Endpoint; endpoint != nil {
		id := endpoint.ID
		f.Advice = "Point the endpoint's zone group at that zone, so that Azure keeps the record. Delete any group or record that is there first."
		f.Snippet = text.Command("az", "network", "private-endpoint", "dns-zone-group", "create", "--subscription", id.Subscription(),
			"--resource-group", id.Group(), "--endpoint-name", id.Name(), "--name", "default",
			"--zone-name", "default", "--private-dns-zone", string(n.Zone))
	}
	p.Report(f)
}))
