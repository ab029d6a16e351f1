package network

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
)

// resolve turns a flow's name into a place, and lists the steps that its question takes.
func (n *Network) resolve(flow Flow) (Place, []Step) {
	to := flow.To
	to.Service = n.serviceFor(to.Host)
	if to.Service != nil && to.Service.OK() {
		to.Region = to.Service.Value.Region()
	}
	asksCoreDNS := flow.From.Namespace != "" && !flow.From.UsesNodeDNS
	steps := n.toDNSServers(flow.From, asksCoreDNS)
	lookup := n.LookUp(to.Host, asksCoreDNS)
	if asksCoreDNS {
		lookup.Unknown = cmp.Or(lookup.Unknown, n.s.CustomDNS.Why())
	}

	step := Step{By: ByName, Lookup: &lookup, Unknown: lookup.Unknown, Says: lookup.String()}
	isClosed := to.Service != nil && to.Service.OK() && strings.EqualFold(to.Service.Value.PublicAccess, "Disabled")
	switch outcome := lookup.Outcome; {
	case lookup.Silent != "":
		step.Access, step.Says, step.Unknown = Blocked, lookup.Silent, ""
	case lookup.Unknown != "":
		step.Access = Unseen
	case lookup.Limit != "":
		step.Access, step.Says = Unseen, lookup.Limit+"; by Azure's zones alone, "+step.Says
	case outcome == NoRecord || outcome == Stale, outcome != Public && outcome != Private && (isClosed || n.isPrivateAPI(to.Host)):
		step.Access = Blocked
	case outcome == Zoneless:
		step.Access = Unseen
	case outcome == Unlinked || outcome == FallenBack:
		step.Access, step.Says = Partly, step.Says+", so it goes to the public address"
	}

	switch {
	case lookup.Outcome == Private:
		to.Range, to.Endpoint = netip.PrefixFrom(lookup.Address, lookup.Address.BitLen()), lookup.Endpoint
	case to.Range.IsValid():
		step.Says += "; its address is taken to be " + to.Range.Addr().String()
	default:
		to.Tag = Internet
	}
	// A server that cannot be read may give any name a private address. Azure's own names and a pod's failure leave less doubt.
	step.isGuess = step.Access == Unseen && to.Tag == Internet && familyOf(to.Host).tag == "" && !n.failsOn(to.Host)
	// Where the name may well lead to its endpoint, what its public address would do says nothing.
	step.isLast = step.Access == Unseen && lookup.Outcome != Private && (lookup.Outcome != Public || isClosed || len(n.ownEndpointsFor(to.Host)) > 0)
	return to, append(steps, step)
}

func (n *Network) isPrivateAPI(host string) bool {
	return strings.EqualFold(host, n.s.Cluster.Value.PrivateFQDN)
}

// localDNS is the address at which each node answers its pods, where LocalDNS is on.
var localDNS = netip.MustParsePrefix("169.254.10.10/32")

// toDNSServers lists what is in the way of a question, on its way to CoreDNS and to the network's own servers.
func (n *Network) toDNSServers(from Place, asksCoreDNS bool) []Step {
	var steps []Step
	if asksCoreDNS {
		steps = n.toCoreDNS(from)
	}
	for _, call := range n.dnsServerCalls(from.Subnets) {
		steps = append(steps, aboutDNS(call.Steps, call.Flow)...)
	}
	return steps
}

func (n *Network) toCoreDNS(from Place) []Step {
	hasLocalDNS := func(pool arm.Pool) bool {
		mayBeIn := from.Node == "" || strings.HasPrefix(from.Node, "aks-"+pool.Name+"-")
		return mayBeIn && strings.EqualFold(pool.LocalDNS.State, "Enabled")
	}
	if slices.ContainsFunc(n.s.Cluster.Value.Pools, hasLocalDNS) {
		flow := Flow{From: from, To: Place{End: End{Range: localDNS}}, Ports: Port(53), UDP: true}
		return aboutDNS(n.throughEgressPolicies(flow), flow)
	}

	endpoints := n.s.SlicesOf(snapshot.DNSService)
	switch ready, _ := endpoints.Value.Count(); {
	case n.s.Service(snapshot.DNSService).Absent():
	case !endpoints.OK():
		return []Step{{By: ByName, Decision: Decision{Access: Unseen}, Unknown: "whether CoreDNS is up is not known: " + endpoints.Why()}}
	case ready == 0:
		return []Step{{By: ByName, Decision: Decision{Access: Blocked}, Says: "no pod of CoreDNS is ready"}}
	}
	server, ok := lists.First(n.s.PodsOf(snapshot.DNSService).Value, func(pod *snapshot.Pod) bool { return pod.Ready })
	if !ok {
		server = &snapshot.Pod{Labels: map[string]string{"k8s-app": snapshot.DNSService.Name}}
	}
	flow := n.betweenPods(from, snapshot.DNSService.Namespace, server, Port(53))
	flow.UDP = true
	return aboutDNS(n.inCluster(flow), flow)
}

// inCluster evaluates a flow between pods for a trace: each step has its words, and a policy counts only if it is enforced.
func (n *Network) inCluster(flow Flow) []Step {
	steps := n.Evaluate(flow)
	for i, step := range steps {
		if step.By == ByPolicy {
			steps[i] = n.asEnforced(step, flow)
		}
		steps[i].Says = steps[i].Words(flow)
	}
	return steps
}

// aboutDNS keeps the steps that may stop a question, and says that they are about one.
func aboutDNS(steps []Step, flow Flow) []Step {
	steps = lists.Where(steps, func(s Step) bool { return s.Access == Blocked || s.Access == Unseen })
	for i := range steps {
		steps[i].Says, steps[i].IsAboutDNS = "for DNS, "+steps[i].Words(flow), true
	}
	return steps
}

// resolvedAgain asks as a firewall does for an application rule, and reports whether it gets another answer than the client.
func (n *Network) resolvedAgain(firewall *Firewall, to Place) (Step, bool) {
	lookup := n.lookUpAt(to.Host, n.asFirewall(Answerer{}, firewall), mostForwards)
	step := Step{By: ByName, Decision: Decision{Access: Blocked}, Lookup: &lookup, Unknown: lookup.Unknown}
	step.Says = firewall.ID.Label() + " looks the name up itself, and there " + lookup.String()
	if lookup.Unknown != "" || lookup.Limit != "" {
		step.Access, step.Says = Unseen, firewall.ID.Label()+" looks the name up itself, and "+lookup.Limit
	}
	return step, step.Access == Unseen || lookup.Outcome != Private || lookup.Address != to.Range.Addr()
}
