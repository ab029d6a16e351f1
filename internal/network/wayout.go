package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
)

// leg is a flow where it leaves a subnet: its own, or that of a firewall that has let it pass.
type leg struct {
	Flow
	subnet *arm.Subnet
	// firewall is the last one that it has passed, or nil.
	firewall *Firewall
	passed   int
}

// mostFirewalls ends a loop of routes.
const mostFirewalls = 3

// wayOut follows a flow from a subnet until something stops it, it arrives, or its way cannot be seen.
func (n *Network) wayOut(l leg) []Step {
	route := n.selectRoute(l.To, l.subnet)
	vnet := n.vnetOf(l.subnet)
	nextHop := nextHopOf(route.Route)
	if route.Unknown != "" {
		return []Step{route}
	}
	if isDefault := route.Route.Name == "" && (nextHop == toInternet || nextHop == toNowhere); isDefault && n.learnsRoutes(l) {
		return n.byLearntRoutes(l, vnet, route)
	}

	switch nextHop {
	case toInternet:
		return append([]Step{route}, n.intoInternet(l)...)
	case toServiceEndpoint:
		return append([]Step{route}, n.atService(l.To, arrival{subnet: l.subnet})...)
	case toLocal:
		return append([]Step{route}, n.withinReach(l, vnet)...)
	case toAppliance:
		return append([]Step{route}, n.throughAppliance(l, vnet, route.Route.Props.Address)...)
	case toGateway:
		route.Access, route.Says = Unseen, route.Says+", beyond which nothing can be read"
	case toNowhere:
		if peering, ok := peeringFor(vnet, l.To.Range); ok && route.Route.Name == "" {
			return []Step{peeringStep(vnet, peering)}
		}
	}
	return []Step{route}
}

func (n *Network) vnetOf(subnet *arm.Subnet) *arm.VNet {
	return cmp.Or(n.s.VNets.At(subnet.ID.Parent()).Value, &arm.VNet{}) // only a damaged snapshot lacks it
}

// learnsRoutes reports whether a gateway or a hub may give the subnet routes that its table does not show.
func (n *Network) learnsRoutes(l leg) bool {
	if table := n.s.RouteTables.At(l.subnet.RouteTable.ID); table.OK() && table.Value.Properties.IgnoresBGP {
		return false
	}
	// A firewall takes no default route from a gateway, unless it has a card of its own for its management.
	if l.firewall != nil && l.firewall.ManagementCard.ID == "" && !Within(privateRanges, l.To.Range) {
		return false
	}
	vnet := n.vnetOf(l.subnet)
	teaches := func(p arm.Part[arm.Peering]) bool { return p.Props.Open() && (p.Props.RemoteGateways || leadsToHub(p)) }
	hasGateway := func(s arm.Subnet) bool {
		return slices.Contains([]string{"gatewaysubnet", "routeserversubnet"}, strings.ToLower(s.Name)) && s.FirstCard[0].ID != ""
	}
	return slices.ContainsFunc(vnet.Peerings, teaches) || slices.ContainsFunc(vnet.Subnets, hasGateway)
}

func (n *Network) byLearntRoutes(l leg, vnet *arm.VNet, route Step) []Step {
	route.Access, route.Says = Unseen, route.Says+", unless it learns another route over BGP, which cannot be read"
	if peering, ok := lists.First(vnet.Peerings, leadsToHub); ok {
		firewall, how, unknown := n.hubRoute(vnet, peering, l.To)
		if route.Unknown = unknown; unknown != "" {
			return []Step{route}
		} else if firewall != nil {
			route.Access, route.Says = Allowed, how
			return append([]Step{route}, n.throughFirewall(l, firewall)...)
		}
	}
	if nextHopOf(route.Route) == toNowhere {
		return []Step{route}
	}
	return append([]Step{route}, n.intoInternet(l)...)
}

// peeringFor returns the peering whose far side holds an address: an open one, if there is one.
func peeringFor(vnet *arm.VNet, address netip.Prefix) (arm.Part[arm.Peering], bool) {
	holders := lists.Where(vnet.Peerings, func(p arm.Part[arm.Peering]) bool {
		return Within(Prefixes(p.Props.RemoteSpace.Prefixes...), address)
	})
	if open, ok := lists.First(holders, func(p arm.Part[arm.Peering]) bool { return p.Props.Open() }); ok || len(holders) == 0 {
		return open, ok
	}
	return holders[0], true
}

func peeringStep(vnet *arm.VNet, peering arm.Part[arm.Peering]) Step {
	step := Step{By: ByPeering, VNet: vnet, Peering: peering}
	step.Says = fmt.Sprintf("peering %s of %s to %s is %s", peering.Name, vnet.Name, peering.Props.Remote.ID.Name(), peering.Props.State)
	if !peering.Props.Open() {
		step.Access = Blocked
		if strings.EqualFold(peering.Props.State, "Connected") {
			step.Says += ", but does not allow access"
		}
	}
	return step
}

// holderOf returns the network that holds an address: the given one or a peer, with the step across to it. It is "" for none.
func holderOf(vnet *arm.VNet, address netip.Prefix) (arm.ID, []Step) {
	if Within(Prefixes(vnet.Space.Prefixes...), address) {
		return vnet.ID, nil
	}
	if peering, ok := peeringFor(vnet, address); ok {
		return peering.Props.Remote.ID, []Step{peeringStep(vnet, peering)}
	}
	return "", nil
}

// subnetAt returns the subnet that holds an address, or nil.
func subnetAt(vnet *arm.VNet, address netip.Prefix) *arm.Subnet {
	holds := func(s arm.Subnet) bool { return Within(Prefixes(s.Ranges()...), address) }
	if i := slices.IndexFunc(vnet.Subnets, holds); i >= 0 {
		return &vnet.Subnets[i]
	}
	return nil
}

// withinReach takes a flow to an address of the subnet's own network or a peer, and through the filters there.
func (n *Network) withinReach(l leg, vnet *arm.VNet) []Step {
	holder, steps := holderOf(vnet, l.To.Range)
	if holder == "" || l.To.IsOutOfSight || len(steps) > 0 && leadsToHub(steps[0].Peering) {
		return steps
	}
	// An endpoint's subnet applies its security group only if it says so.
	if l.To.Endpoint == nil || n.endpointObeys(l.To.Endpoint, "NetworkSecurityGroupEnabled") {
		far := read(n, n.s.VNets, holder)
		if !far.OK() {
			return append(steps, Step{By: BySecurityGroup, Decision: Decision{Access: Unseen}, Unknown: whyNot(far, holder)})
		}
		subnet := subnetAt(far.Value, l.To.Range)
		if subnet == nil {
			says := fmt.Sprintf("no subnet of %s holds %s", holder.Label(), l.To.Range.Addr())
			return append(steps, Step{By: ByTarget, Decision: Decision{Access: Blocked}, Says: says})
		}
		steps = append(steps, n.throughFilters(l.Flow, attachment{subnet: subnet}, false)...)
	}
	return append(steps, endpointStep(l.To.Endpoint)...)
}

// throughAppliance takes a flow to a route's next hop, and through it if that is an Azure Firewall.
func (n *Network) throughAppliance(l leg, vnet *arm.VNet, nextHop string) []Step {
	address, _ := Prefix(nextHop)
	holder, steps := holderOf(vnet, address)
	if IsBlocked(steps) {
		return steps
	}
	if len(steps) > 0 && !ptr.Deref(steps[0].Peering.Props.Forwarded, true) {
		steps[0].Access = Partly
		steps[0].Says += ", but does not allow forwarded traffic, which the replies from a firewall are"
	}
	firewall, none := n.firewallAt(vnet, holder, address)
	if far := n.s.VNets.At(holder); len(steps) > 0 && far.OK() {
		back, ok := lists.First(far.Value.Peerings, func(p arm.Part[arm.Peering]) bool { return p.Props.Remote.ID.Is(vnet.ID) })
		if ok && !ptr.Deref(back.Props.Access, true) { // it narrows the far side's VirtualNetwork tag
			steps[0].Access, steps[0].Says = Partly, steps[0].Says+"; its other half, "+back.Name+", does not allow access"
		}
	}
	if firewall == nil {
		if holder == "" && !n.learnsRoutes(l) {
			none.Access = Blocked
		}
		return append(steps, none)
	}
	return append(steps, n.throughFirewall(l, firewall)...)
}

// throughFirewall asks a firewall, and follows what it lets pass.
func (n *Network) throughFirewall(l leg, firewall *Firewall) []Step {
	step := n.decide(firewall, l.Flow)
	if step.Access == Blocked && !l.To.isWholeInternet() {
		n.firewallAddresses(firewall) // what a partner would see belongs in a snapshot all the same
		return []Step{step}
	}
	if l.firewall, l.passed = firewall, l.passed+1; l.passed > mostFirewalls {
		return []Step{{By: ByRoute, Decision: Decision{Access: Blocked}, Subnet: l.subnet, Says: "the routes lead from firewall to firewall in a loop"}}
	}
	steps := []Step{step}
	switch rule := step.FirewallRule; {
	case rule != nil && rule.Type == arm.NATRule:
		says := "it goes on to " + cmp.Or(rule.TranslatedAddress, rule.TranslatedName) + ":" + rule.TranslatedPort + "; trace that to follow it"
		return append(steps, Step{By: ByTarget, Decision: Decision{Access: Unseen}, Says: says})
	case rule != nil && rule.Type == arm.ApplicationRule && l.To.Endpoint != nil:
		if again, differs := n.resolvedAgain(firewall, l.To); differs {
			return append(steps, again)
		}
		fallthrough
	case rule != nil && rule.Type == arm.ApplicationRule, !firewall.keepsSource(l.To.Range):
		if firewall.Subnet != nil {
			l.From = In(firewall.Subnet)
		}
	}

	switch {
	case firewall.Subnet != nil:
		l.subnet = firewall.Subnet
		isPlainRoute := func(s Step) bool { return s.By == ByRoute && s.Access == Allowed && s.Route.Name == "" }
		return append(steps, slices.DeleteFunc(n.wayOut(l), isPlainRoute)...)
	case Within(privateRanges, l.To.Range):
		says := "where " + firewall.Hub.ID.Label() + " sends a private address cannot be read"
		return append(steps, Step{By: ByRoute, Decision: Decision{Access: Unseen}, Says: says})
	}
	l.subnet = nil
	return append(steps, n.intoInternet(l)...)
}

// IsBlocked reports whether one of the steps stops the flow.
func IsBlocked(steps []Step) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return s.Access == Blocked })
}
