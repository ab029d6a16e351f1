package reach

import (
	"cmp"
	"fmt"
	"slices"

	"aksdoctor/checks"
	"aksdoctor/checks/appgw"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// NSGBlocks checks that no security group blocks the traffic path.
var NSGBlocks = checks.New(checks.Doc{
	ID: "network-nsg-blocks", Hop: checks.Network, Title: "No security group blocks the traffic path",
	Reads: "The security groups on the gateway's, the nodes' and the pods' subnets, and in the node group.",
	Means: "By priority, a rule denies the gateway's management traffic, clients to a listener or a LoadBalancer Service, or a door's requests to the pods. " +
		"Or it keeps the cluster from what AKS must reach or a pod is failing to, or parts the pods from CoreDNS or, on overlay, from each other. " +
		"An allow-list of clients is no finding. Backend health refutes management and backend findings, never listener ones.",
	Fix: "Adds a rule ahead of that one (disruptive, and it must be named). For AKS's own group it gives advice.",
},
	checks.ForEach(traffic.AtSync, placedGateways, managementFlows),
	checks.ForEach(traffic.AtInboundFilter, placedGateways, listenerFlows),
	checks.ForEach(traffic.AtInboundFilter, placedContainers, containersFlows),
	checks.ForEach(traffic.AtNetwork, ways, backendFlows),
	checks.ForEach(traffic.AtInboundFilter, withAddress, serviceFlows),
	checks.ForEach(traffic.AtWayOut, checks.Calls, outboundFlows),
	checks.ForEach(traffic.AtWayOut, onOverlay, overlayFlows),
	checks.ForEach(traffic.AtWayOut, withCoreDNSInSubnet, dnsFlows))

var withAddress = checks.BalancedServices.Where(func(_ *checks.Pass, s *snapshot.Service) bool { return len(s.Addresses) > 0 })

// blockers words each security group that stops a flow.
func blockers(p *checks.Pass, flow network.Flow, what string) []checks.Finding {
	var findings []checks.Finding
	for _, step := range p.Network.Evaluate(flow) {
		switch {
		case step.By != network.BySecurityGroup || p.Unknown(step.Unknown):
		case flow.To.OnNode && p.NodeGroup.Contains(step.Group.ID) && step.Priority >= 65000:
			// The cloud provider keeps the rules of AKS's own group, so there only a rule of someone else's counts.
		case step.Access == network.Unseen:
			p.Unknown(unseenRule(step, what))
		case step.Access == network.Blocked:
			findings = append(findings, blockedBy(p, step, flow, what))
		}
	}
	return findings
}

func unseenRule(step network.Step, what string) string {
	return fmt.Sprintf("whether %s lets %s pass depends on rule %s, whose members cannot be read", step.Group.ID.Label(), what, step.Rule)
}

func managementFlows(p *checks.Pass, instance *agic.Instance) {
	if isIsolated(instance.AppGateway.Value) || instance.Probes.HasVerdict() {
		return
	}
	gateway, ports := network.In(subnetOf(p, instance)), network.Ports{First: 65200, Last: 65535}
	if !instance.AppGateway.Value.V2() {
		ports = network.Ports{First: 65503, Last: 65534}
	}
	for _, f := range slices.Concat(
		blockers(p, network.Flow{From: network.Tagged(network.GatewayManager), To: gateway, Ports: ports}, "the gateway's management ports"),
		blockers(p, network.Flow{From: network.Tagged(network.LoadBalancer), To: gateway, Ports: ports}, "Azure's probes of the gateway"),
		blockers(p, network.Flow{From: gateway, To: network.Tagged(network.Internet), Ports: network.Port(443)}, "the gateway's way out to the Internet"),
	) {
		f.Door, f.Causes = instance.Door, []checks.Effect{appgw.Refused(instance, appgw.NSGRefusal), appgw.ProvisioningFails(instance)}
		p.Report(f)
	}
}

func clientsOf(private bool) network.Place {
	if private {
		return network.Tagged(network.VirtualNetwork)
	}
	return network.Tagged(network.Internet)
}

func listenerFlows(p *checks.Pass, instance *agic.Instance) {
	type opening struct {
		port    int32
		private bool
	}
	p.Unknown(p.Ingresses.Why())
	for at, listeners := range lists.Group(instance.Wanted.Listeners, func(l *agic.Listener) opening { return opening{l.Port, l.Private} }) {
		flow := network.Flow{From: clientsOf(at.private), To: network.In(subnetOf(p, instance)), Ports: network.Port(at.port)}
		// Where both frontends listen on one port, a rule sees the frontend's address and not the subnet's.
		shared := slices.ContainsFunc(instance.Live, func(l *agic.Listener) bool { return l.Port == at.port && l.Private != at.private })
		if to, ok := network.Prefix(instance.Address(p.Snapshot, at.private)); shared && ok {
			flow.To.Range = to
		}
		for _, f := range blockers(p, flow, fmt.Sprintf("%s on port %d", text.If(at.private, "private clients", "clients"), at.port)) {
			f.Door, f.Ports = instance.Door, []int32{at.port}
			for _, listener := range listeners {
				f.Hosts = append(f.Hosts, listener.Hosts...)
			}
			p.Report(f)
		}
	}
}

func backendFlows(p *checks.Pass, w *way) {
	if len(w.targets) == 0 || p.Unknown(aks.NodeSubnets(p.Snapshot).Why()) {
		return
	}
	p.Subnets(aks.Subnets(p.Snapshot)) // records those that were not read
	byGroupAndPort := func(s stop) string { return s.Group.ID.Key() + s.flow.Ports.String() }
	for _, stops := range lists.Group(w.stoppedBy(p, network.BySecurityGroup), byGroupAndPort) {
		flow := stops[0].flow
		flow.To.Range = podRange(p, flow.To.Range)
		p.Report(w.cutsOff(targetsOf(stops), blockedBy(p, stops[0].Step, flow, w.sender()+" from the pods on port "+flow.Ports.String())))
	}
}

func serviceFlows(p *checks.Pass, service *snapshot.Service) {
	clients := clientsOf(aks.RequestedIPOf(service, p.NodeGroup).Internal)
	for _, subnet := range p.NodeSubnets() {
		for _, port := range service.Ports {
			nodes, what := network.Nodes(subnet), fmt.Sprintf(" of Service %s on port %d", service.Key, port.Port)
			findings := blockers(p, network.ToService(clients, service, port, subnet), "clients"+what)
			if probed := cmp.Or(service.HealthPort, port.NodePort); probed != 0 {
				probes := network.Flow{From: network.Tagged(network.LoadBalancer), To: nodes, Ports: network.Port(probed)}
				findings = append(findings, blockers(p, probes, "the probes"+what)...)
			}
			for _, f := range findings {
				f.Namespace, f.Balancer, f.Ports = service.Namespace, service.Key, []int32{port.Port}
				p.Report(f)
			}
		}
	}
}
