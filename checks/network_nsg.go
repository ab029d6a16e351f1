package checks

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

var networkNSGBlocks = &Check{Doc{
	ID: "network-nsg-blocks", Hop: Network, Title: "No security group blocks the traffic path",
	Reads: "The security groups on the gateway's, the nodes' and the pods' subnets, and in the node group.",
	Means: "By priority, a rule denies the gateway's management traffic, clients to a listener, the gateway to the pods, or clients to a LoadBalancer Service. An allow-list of clients is no finding. Backend health refutes management and backend findings, never listener ones.",
	Fix:   "Advice, with the rule to add.",
}, func(p *Pass) {
	for site, subnet := range p.placed() {
		if own := p.filterOn(subnet); own != nil {
			p.managementFlows(site, own)
			p.listenerFlows(site, own)
		}
		p.backendFlows(site, subnet)
	}
	filters := sync.OnceValue(func() []*filter { return p.nodeFilters(p.nodeSubnets()) })
	for _, service := range p.balanced(func(s *snapshot.Service) bool { return len(s.Addresses) > 0 }) {
		p.serviceFlows(service, filters())
	}
}}

// filter is a security group where it is attached.
type filter struct {
	network.Group
	group  *arm.SecurityGroup
	subnet netip.Prefix
}

func (p *Pass) filterOn(subnet *arm.Subnet) *filter {
	if group, ok := have(p, p.SecurityGroups.At(subnet.SecurityGroup.ID)); ok {
		return p.newFilter(group, subnet)
	}
	return nil
}

func (p *Pass) newFilter(group *arm.SecurityGroup, subnet *arm.Subnet) *filter {
	local := p.localRanges(subnet)
	if p.Cluster.OK() {
		local = append(local, network.Prefixes(p.Cluster.Value.Network.PodCIDR)...)
	}
	return &filter{network.NewGroup(group.Properties.Rules, local), group, network.IPv4(subnet.Ranges()...)}
}

// nodeFilters lists the groups in front of some of the cluster's subnets: each one's own, and the nodes' network cards'.
func (p *Pass) nodeFilters(subnets []*arm.Subnet) []*filter {
	var filters []*filter
	for _, subnet := range subnets {
		if own := p.filterOn(subnet); own != nil {
			filters = append(filters, own)
		}
		groups, _ := have(p, p.GroupLists.At(p.NodeGroup))
		for i, group := range groups {
			if strings.HasPrefix(group.Name, "aks-agentpool-") && !group.ID.Is(subnet.SecurityGroup.ID) {
				filters = append(filters, p.newFilter(&groups[i], subnet))
			}
		}
	}
	return filters
}

// blocks decides a flow, and words it as a finding if it is blocked.
func (p *Pass) blocks(f *filter, flow network.Flow, what string) (Finding, bool) {
	decision := f.Decide(flow)
	if decision.Access == network.Unseen {
		p.unknown(fmt.Sprintf("whether %s lets %s pass depends on rule %s, whose members cannot be read", f.group.ID.Label(), what, decision.Rule))
	}
	if decision.Access != network.Blocked {
		return Finding{}, false
	}
	return p.blockedBy(f, flow, decision, what), true
}

func (p *Pass) blockedBy(f *filter, flow network.Flow, decision network.Decision, what string) Finding {
	direction, protocol := "Inbound", "Tcp"
	if flow.Outbound {
		direction = "Outbound"
	}
	if flow.UDP {
		protocol = "Udp"
	}
	to := flow.To.String()
	if flow.From.Tag == network.GatewayManager || flow.From.Tag == network.LoadBalancer {
		to = "*"
	}
	id := f.group.ID
	found := Finding{Subject: onAzure(id), Detail: what, Severity: Error,
		Summary: fmt.Sprintf("Security group %s blocks %s", id.Name(), what),
		Evidence: []string{fmt.Sprintf("rule %s (priority %d) denies %s %s from %s to %s on port %s",
			decision.Rule, decision.Priority, strings.ToLower(direction), strings.ToUpper(protocol), flow.From, flow.To, flow.Ports)},
		Advice: "Allow it ahead of that rule."}

	rule, ok := p.newRule(f.group, "allow-"+strings.ToLower(direction)+"-"+flow.Ports.String(), decision.Priority)
	if !ok {
		found.Advice = "No priority ahead of that rule is free. Give it a higher number, and then allow the traffic ahead of it."
		return found
	}
	found.Snippet = text.Command("az", "network", "nsg", "rule", "create", "--subscription", id.Subscription(), "--resource-group", id.Group(),
		"--nsg-name", id.Name(), "--name", rule.Name, "--priority", fmt.Sprint(rule.Props.Priority), "--direction", direction,
		"--access", "Allow", "--protocol", protocol, "--source-address-prefixes", flow.From.String(),
		"--destination-address-prefixes", to, "--destination-port-ranges", flow.Ports.String())
	return found
}

// newRule picks a name and a priority that neither the group nor another finding's command has.
// az overwrites a rule of the same name.
func (p *Pass) newRule(group *arm.SecurityGroup, name string, ahead int) (rule arm.Part[arm.SecurityRule], ok bool) {
	const lowest, usual = 100, 4000 // Azure takes 100 to 4096
	takenNames, takenPriorities := map[string]bool{}, map[int]bool{}
	for _, other := range slices.Concat(group.Properties.Rules, p.advised[group.ID.Key()]) {
		takenNames[strings.ToLower(other.Name)], takenPriorities[other.Props.Priority] = true, true
	}
	rule.Name, rule.Props.Priority = name, min(ahead-1, usual)
	for n := 2; takenNames[rule.Name]; n++ {
		rule.Name = fmt.Sprint(name, "-", n)
	}
	for takenPriorities[rule.Props.Priority] {
		rule.Props.Priority--
	}
	if p.advised == nil {
		p.advised = map[string][]arm.Part[arm.SecurityRule]{}
	}
	p.advised[group.ID.Key()] = append(p.advised[group.ID.Key()], rule)
	return rule, rule.Props.Priority >= lowest
}

func (p *Pass) managementFlows(site *agic.Site, own *filter) {
	if isolated(site.Gateway.Value) || p.probes[site].managed() {
		return
	}
	subnet, ports := network.End{Range: own.subnet}, network.Ports{First: 65200, Last: 65535}
	if !site.Gateway.Value.V2() {
		ports = network.Ports{First: 65503, Last: 65534}
	}
	for _, needed := range []struct {
		what string
		flow network.Flow
	}{
		{"the gateway's management ports", network.Flow{From: network.End{Tag: network.GatewayManager}, To: subnet, Ports: ports}},
		{"Azure's probes of the gateway", network.Flow{From: network.End{Tag: network.LoadBalancer}, To: subnet, Ports: ports}},
		{"the gateway's way out to the Internet", network.Flow{Outbound: true, From: subnet, To: network.End{Tag: network.Internet}, Ports: network.Port(443)}},
	} {
		if f, blocked := p.blocks(own, needed.flow, needed.what); blocked {
			f.Site, f.causes = site, []effect{refused(site, nsgRefusal), gatewayFails(site)}
			p.report(f)
		}
	}
}

func (p *Pass) listenerFlows(site *agic.Site, own *filter) {
	type door struct {
		port    int32
		private bool
	}
	p.unknown(p.Ingresses.Why())
	for d, listeners := range group(site.Wanted.Listeners, func(l *agic.Listener) door { return door{l.Port, l.Private} }) {
		flow, clients := network.Flow{From: network.End{Tag: network.Internet}, To: network.End{Range: own.subnet}, Ports: network.Port(d.port)}, "clients"
		if d.private {
			flow.From.Tag, clients = network.VirtualNetwork, "private clients"
		}
		// Where both frontends listen on one port, a rule sees the frontend's address and not the subnet's.
		shared := slices.ContainsFunc(site.Live, func(l *agic.Listener) bool { return l.Port == d.port && l.Private != d.private })
		if to, ok := network.Prefix(site.Address(p.Snapshot, d.private)); shared && ok {
			flow.To.Range = to
		}
		if f, blocked := p.blocks(own, flow, fmt.Sprintf("%s on port %d", clients, d.port)); blocked {
			f.Site, f.Ports = site, []int32{d.port}
			for _, listener := range listeners {
				f.Hosts = append(f.Hosts, listener.Hosts...)
			}
			p.report(f)
		}
	}
}

func (p *Pass) backendFlows(site *agic.Site, subnet *arm.Subnet) {
	targets := p.unreached(site)
	if len(targets) == 0 || p.unknown(p.Cluster.Why()) {
		return
	}
	p.unknown(aks.NodeSubnets(p.Snapshot).Why())
	filters := p.nodeFilters(p.subnets(aks.Subnets(p.Snapshot)))
	inbound := len(filters)
	if own := p.filterOn(subnet); own != nil {
		filters = append(filters, own)
	}
	from, pods := network.End{Range: network.IPv4(subnet.Ranges()...)}, network.Prefixes(p.Cluster.Value.Network.PodCIDR)
	for i, f := range filters {
		for port, onPort := range group(targets, func(t target) int32 { return t.backend.PodPort }) {
			var found Finding
			var blocked []target
			for _, t := range onPort {
				flow := network.Flow{Outbound: i >= inbound, From: from, To: network.End{Range: network.IPv4(t.address)}, Ports: network.Port(port)}
				if !flow.Outbound && !network.Within(append(pods, f.subnet), flow.To.Range) {
					continue
				}
				decision := f.Decide(flow)
				what := fmt.Sprintf("the gateway from the pods on port %d", port)
				switch {
				case decision.Access == network.Unseen:
					p.blocks(f, flow, what)
				case decision.Access == network.Blocked, decision.Access == network.Partly && p.confirmed(site, []target{t}):
					blocked = append(blocked, t)
					if found.Summary == "" {
						flow.To.Range = p.podRange(flow.To.Range)
						found = p.blockedBy(f, flow, decision, what)
					}
				}
			}
			if len(blocked) > 0 {
				p.report(p.cutsOff(found, site, blocked))
			}
		}
	}
}

// podRange widens a pod's address to its range, so that a suggested rule outlives the pod.
func (f *facts) podRange(address netip.Prefix) netip.Prefix {
	for _, prefix := range f.clusterRanges() {
		if network.Covers(prefix, address) {
			return prefix
		}
	}
	return address
}

func (p *Pass) serviceFlows(service *snapshot.Service, filters []*filter) {
	address, ok := network.Prefix(service.Addresses[0])
	if !ok {
		return
	}
	clients := network.End{Tag: network.Internet}
	if aks.WishOf(service, p.NodeGroup).Internal {
		clients.Tag = network.VirtualNetwork
	}
	for _, f := range filters {
		nodes := network.End{Range: f.subnet}
		for _, port := range service.Ports {
			flows := []network.Flow{{UDP: port.Protocol == corev1.ProtocolUDP, From: clients, To: network.End{Range: address}, Ports: network.Port(port.Port)}}
			if service.Annotations[aks.NoFloatingIP] == "true" {
				flows[0].To, flows[0].Ports = nodes, network.Port(port.NodePort)
			}
			if probed := cmp.Or(service.HealthPort, port.NodePort); probed != 0 {
				flows = append(flows, network.Flow{From: network.End{Tag: network.LoadBalancer}, To: nodes, Ports: network.Port(probed)})
			}
			for i, flow := range flows {
				// The cloud provider keeps the rules of AKS's own group, so there only a rule of someone else's counts.
				if p.NodeGroup.Contains(f.group.ID) && f.Decide(flow).Priority >= 65000 {
					continue
				}
				what := fmt.Sprintf("%s of Service %s on port %d", []string{"clients", "the probes"}[i], service.Key, port.Port)
				if found, blocked := p.blocks(f, flow, what); blocked {
					found.Namespace, found.Services, found.Ports = service.Namespace, []snapshot.Key{service.Key}, []int32{port.Port}
					p.report(found)
				}
			}
		}
	}
}
