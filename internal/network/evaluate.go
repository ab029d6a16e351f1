package network

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
)

// Flow is every connection from one place to some ports of another.
type Flow struct {
	From, To Place
	Ports    Ports
	UDP      bool
}

// Place is one end of a flow.
type Place struct {
	End
	// Subnets are where it may lie. There are none for a place outside the networks that were read.
	Subnets []*arm.Subnet
	// OnNode says that the security group of the nodes' network cards applies too.
	OnNode bool
	// Namespace and Pod are set for a pod.
	Namespace string
	Pod       snapshot.Read[*snapshot.Pod]
}

// In is the whole of a subnet.
func In(subnet *arm.Subnet) Place {
	return Place{End: End{Range: IPv4(subnet.Ranges()...)}, Subnets: []*arm.Subnet{subnet}}
}

// Nodes is the nodes in a subnet.
func Nodes(subnet *arm.Subnet) Place {
	place := In(subnet)
	place.OnNode = true
	return place
}

// Tagged is all that a service tag stands for.
func Tagged(tag Tag) Place { return Place{End: End{Tag: tag}} }

// ToService is the flow from some clients to a port of a LoadBalancer Service, as the nodes in a subnet see it.
func ToService(clients Place, service *snapshot.Service, port snapshot.ServicePort, subnet *arm.Subnet) Flow {
	flow := Flow{From: clients, To: Nodes(subnet), Ports: Port(port.NodePort), UDP: port.Protocol == corev1.ProtocolUDP}
	if address, ok := Prefix(service.Addresses[0]); ok && service.Annotations[aks.NoFloatingIP] != "true" {
		flow.To.Range, flow.Ports = address, Port(port.Port)
	}
	return flow
}

// Obstacle is a kind of thing that can stop a flow.
type Obstacle int

// The obstacles.
const (
	BySecurityGroup Obstacle = iota
	ByRoute
	ByPolicy
)

// Step is what one obstacle does with a flow.
type Step struct {
	By Obstacle
	Decision
	// Outbound says that the obstacle is on the flow's way out of its source.
	Outbound bool
	// Unknown says why the obstacle could not be read.
	Unknown string

	Subnet *arm.Subnet
	Group  *arm.SecurityGroup
	Route  arm.Part[arm.Route]
	// Policies are those that isolate the pod.
	Policies []string
}

// Network answers for flows in the networks of one snapshot.
type Network struct {
	s        *snapshot.Snapshot
	filters  map[attachment][]filter
	routes   map[*arm.Subnet]Routes
	local    map[*arm.Subnet][]netip.Prefix
	policies map[string][]policy
}

// New returns the networks of a snapshot.
func New(s *snapshot.Snapshot) *Network {
	return &Network{s, map[attachment][]filter{}, map[*arm.Subnet]Routes{}, map[*arm.Subnet][]netip.Prefix{}, map[string][]policy{}}
}

// Evaluate lists, in order, what each obstacle on a flow's way does with it.
func (n *Network) Evaluate(flow Flow) []Step {
	steps := n.throughPolicies(flow, true)
	for _, subnet := range flow.From.Subnets {
		steps = append(steps, n.throughFilters(flow, attachment{subnet, flow.From.OnNode}, true)...)
		steps = append(steps, n.throughRoutes(flow, subnet))
	}
	for _, subnet := range flow.To.Subnets {
		steps = append(steps, n.throughFilters(flow, attachment{subnet, flow.To.OnNode}, false)...)
	}
	return append(steps, n.throughPolicies(flow, false)...)
}

// attachment is where security groups filter: at a subnet, and perhaps at the nodes in it.
type attachment struct {
	subnet *arm.Subnet
	onNode bool
}

type filter struct {
	Group
	read snapshot.Read[*arm.SecurityGroup]
}

func (n *Network) throughFilters(flow Flow, at attachment, outbound bool) []Step {
	var steps []Step
	for _, f := range cached(n.filters, at, n.filtersAt) {
		step := Step{By: BySecurityGroup, Decision: Decision{Access: Unseen}, Outbound: outbound, Unknown: f.read.Why(), Subnet: at.subnet, Group: f.read.Value}
		if f.read.OK() {
			step.Decision = f.Decide(Crossing{outbound, flow.UDP, flow.From.End, flow.To.End, flow.Ports, n.groupsOf(flow.From), n.groupsOf(flow.To)})
		}
		steps = append(steps, step)
	}
	return steps
}

// groupsOf says which application security groups a place is in, where it is a network card of the pools' nodes.
func (n *Network) groupsOf(place Place) *Membership {
	if !place.OnNode || !n.s.Cluster.OK() || n.s.Cluster.Value.ProvisionsNodes() {
		return nil
	}
	pools, known := n.s.Cluster.Value.Pools, &Membership{}
	for _, pool := range pools {
		known.Some = append(known.Some, pool.Network.Groups...)
	}
	isOnCard := len(place.Subnets) > 0 && Within(Prefixes(place.Subnets[0].Ranges()...), place.Range)
	if len(known.Some) == 0 || !isOnCard { // a group can also be put on the machines by hand
		return nil
	}
	known.Every = lists.Where(known.Some, func(group arm.ID) bool {
		return !slices.ContainsFunc(pools, func(pool arm.Pool) bool { return !arm.Has(pool.Network.Groups, group) })
	})
	return known
}

func (n *Network) filtersAt(at attachment) []filter {
	groups := []snapshot.Read[*arm.SecurityGroup]{n.s.SecurityGroups.At(at.subnet.SecurityGroup.ID)}
	if inNodeGroup := n.s.GroupLists.At(n.s.NodeGroup); at.onNode && !inNodeGroup.OK() {
		groups = append(groups, snapshot.Without[*arm.SecurityGroup](inNodeGroup))
	} else if at.onNode {
		for _, group := range inNodeGroup.Value {
			if strings.HasPrefix(group.Name, "aks-agentpool-") && !group.ID.Is(at.subnet.SecurityGroup.ID) {
				groups = append(groups, snapshot.Found(&group))
			}
		}
	}
	local := slices.Clip(cached(n.local, at.subnet, n.localRanges))
	if n.s.Cluster.OK() {
		local = append(local, Prefixes(n.s.Cluster.Value.Network.PodCIDR)...)
	}
	var routed []netip.Prefix
	routes, _ := n.RoutesOf(at.subnet)
	for prefix, route := range routes {
		if strings.HasPrefix(route.Props.NextHop, "Virtual") {
			routed = append(routed, prefix)
		}
	}
	var filters []filter
	for _, read := range groups {
		if read.OK() {
			filters = append(filters, filter{NewGroup(read.Value.Properties.Rules, local, routed...), read})
		} else if read.Unknown() {
			filters = append(filters, filter{read: read})
		}
	}
	return filters
}

// RoutesOf returns a subnet's own routes, and why they could not be read.
func (n *Network) RoutesOf(subnet *arm.Subnet) (routes Routes, unknown string) {
	table := n.s.RouteTables.At(subnet.RouteTable.ID)
	return cached(n.routes, subnet, func(*arm.Subnet) Routes { return NewRoutes(table.Value) }), table.Why()
}

func (n *Network) throughRoutes(flow Flow, subnet *arm.Subnet) Step {
	routes, unknown := n.RoutesOf(subnet)
	step := Step{By: ByRoute, Outbound: true, Unknown: unknown, Subnet: subnet}
	var isDetour bool
	switch {
	case flow.To.Tag == Internet:
		step.Route, isDetour = routes.Detour()
	case flow.From.OnNode && flow.To.OnNode && n.s.Cluster.OK() && n.s.Cluster.Value.Network.Overlay():
		return Step{By: ByRoute, Outbound: true, Subnet: subnet} // the overlay has its own routes between pods
	default:
		step.Route, _ = routes.Lookup(flow.To.Range, cached(n.local, subnet, n.localRanges))
	}
	switch {
	case strings.EqualFold(step.Route.Props.NextHop, "None"):
		step.Access = Blocked
	case unknown != "" || isDetour:
		step.Access = Unseen
	}
	return step
}

// localRanges is what the VirtualNetwork tag stands for in a subnet: its network, and those that are peered with it.
func (n *Network) localRanges(subnet *arm.Subnet) []netip.Prefix {
	vnet := n.s.VNets.At(subnet.ID.Parent()).Value
	if vnet == nil {
		return nil
	}
	ranges := Prefixes(vnet.Space.Prefixes...)
	for _, peering := range vnet.Peerings {
		if !peering.Props.Open() {
			continue
		}
		ranges = append(ranges, Prefixes(peering.Props.RemoteSpace.Prefixes...)...)
		if remote := n.s.VNets.At(peering.Props.Remote.ID); remote.OK() {
			ranges = append(ranges, Prefixes(remote.Value.Space.Prefixes...)...)
		}
	}
	return ranges
}

func cached[K comparable, V any](cache map[K]V, key K, derive func(K) V) V {
	value, known := cache[key]
	if !known {
		value = derive(key)
		cache[key] = value
	}
	return value
}
