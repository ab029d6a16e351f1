package trace

import (
	"cmp"
	"fmt"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/network"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// Egress traces the way from the nodes to the Internet, and gives the source addresses that a partner sees.
func Egress(d *doctor.Diagnosis) Trace {
	t := newTracer(newVerdicts(d), "egress")
	if !t.Cluster.OK() {
		t.hop("Cluster", Unknown, t.Cluster.Why())
		return t.finish()
	}
	if cluster := t.Cluster.Value; cluster.Power.Stopped() {
		t.hop("Cluster", Broken, "the cluster is stopped", traffic.AtCluster)
	} else {
		t.hop("Cluster", OK, "outboundType is "+cluster.Network.Outbound())
	}
	subnets, direct := aks.NodeSubnets(t.Snapshot), false
	if subnets.Unknown() {
		t.hop("Subnet", Unknown, subnets.Why())
	}
	for _, id := range subnets.Value {
		direct = t.outOfSubnet(id) || direct
	}
	if direct || subnets.Unknown() {
		t.translation()
	}
	return t.finish()
}

// outOfSubnet adds a subnet's rules and routes, and reports whether its traffic goes straight out.
func (t *tracer) outOfSubnet(id arm.ID) bool {
	subnet := t.Subnet(id)
	if !subnet.OK() {
		t.hop("Subnet", Unknown, cmp.Or(subnet.Why(), id.Label()+" does not exist"))
		return true
	}
	flow := network.Flow{From: network.Nodes(subnet.Value), To: network.Tagged(network.Internet), Ports: network.Port(443)}
	steps := network.New(t.Snapshot).Evaluate(flow)
	groups, route := steps[:len(steps)-1], steps[len(steps)-1]
	if len(groups) == 0 {
		t.hop("NSG", OK, id.Label()+" has no security group")
	}
	for _, step := range groups {
		t.securityGroup(step)
	}
	switch {
	case route.Unknown != "":
		t.hop("Route", Unknown, route.Unknown)
	case route.Access == network.Blocked:
		t.hop("Route", Broken, "route "+route.Route.Name+" drops everything for the Internet")
	case route.Access == network.Unseen:
		t.hop("Route", Unknown, "route "+route.Route.Name+" sends it to "+route.Route.Props.Via()+", whose rules and source address cannot be read")
	default:
		t.hop("Route", OK, id.Label()+" goes straight out, unless BGP gives it another default route")
	}
	return route.Unknown != "" || route.Access == network.Allowed
}

func (t *tracer) securityGroup(step network.Step) {
	if step.Unknown != "" {
		t.hop("NSG", Unknown, step.Unknown)
		return
	}
	state := map[network.Access]State{network.Allowed: OK, network.Blocked: Broken, network.Partly: Warning, network.Unseen: Unknown}[step.Access]
	verb := map[State]string{OK: "allows", Broken: "denies", Warning: "decides for some of", Unknown: "may decide for"}[state]
	t.hop("NSG", state, fmt.Sprintf("rule %s of %s %s port 443 to the Internet", step.Rule, step.Group.ID.Name(), verb))
}

func (t *tracer) translation() {
	ids, profile := aks.EgressIPs(t.Snapshot), t.Cluster.Value.Network
	if len(ids) == 0 {
		t.hop("Source", Unknown, "the cluster has no outbound IP of its own, so the source address cannot be read")
		return
	}
	via := "the load balancer's outbound rule"
	if len(aks.NATGateways(t.Snapshot)) > 0 || !profile.EgressByLoadBalancer() {
		via = "a NAT gateway"
	}
	t.judged("NAT", traffic.AtNAT, via)
	for _, id := range ids {
		if ip := t.PublicIPs.At(id); ip.OK() {
			t.Addresses = append(t.Addresses, text.Line(ip.Value.Address+ip.Value.Prefix))
		} else if ip.Unknown() {
			t.hop("Source", Unknown, ip.Why())
			return
		}
	}
	t.hop("Source", OK, "a partner sees "+text.List(aks.Labels(t.Snapshot, ids), len(ids)))
	if t.Intent.OutboundIP != "" {
		t.judged("Wanted IP", traffic.AtWantedIP, t.Intent.OutboundIP+" is in use")
	}
}
