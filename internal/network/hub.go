package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
)

const (
	firewalls        = "Microsoft.Network/azureFirewalls"
	firewallPolicies = "Microsoft.Network/firewallPolicies"
	firewallSubnet   = "AzureFirewallSubnet"
)

// leadsToHub reports whether a peering is a connection to a Virtual WAN hub, whose network is Microsoft's.
func leadsToHub(peering arm.Part[arm.Peering]) bool {
	return strings.HasPrefix(strings.ToUpper(peering.Props.Remote.ID.Name()), "HV_")
}

// firewallAt finds the Azure Firewall that has an address in the network holder. With none, the step says why.
func (n *Network) firewallAt(from *arm.VNet, holder arm.ID, address netip.Prefix) (*Firewall, Step) {
	nextHop := "next hop " + address.Addr().String()
	none := Step{By: ByFirewall, Decision: Decision{Access: Unseen}}
	none.Says = nextHop + " is no Azure Firewall, so its rules and the source address cannot be read"
	unknown := func(why string) (*Firewall, Step) {
		none.Unknown = "what is at " + nextHop + " is not known: " + why
		return nil, none
	}
	if holder == "" {
		none.Says = fmt.Sprintf("%s is neither in %s nor in a network that it is peered with", nextHop, from.Name)
		none.By, none.VNet = ByPeering, from
		return nil, none
	}
	if peering, _ := peeringFor(from, address); !holder.Is(from.ID) && leadsToHub(peering) {
		firewall, why := n.hubFirewall(peering)
		if why != "" {
			return unknown(why)
		} else if firewall == nil || firewall.Address != address.Addr() {
			return nil, none
		}
		return firewall, Step{}
	}

	hub := read(n, n.s.VNets, holder)
	var subnet *arm.Subnet
	if hub.OK() {
		if subnet = subnetAt(hub.Value, address); subnet == nil || !strings.EqualFold(subnet.Name, firewallSubnet) {
			return nil, none
		}
	}
	// The policies are listed now, so that a parent's rules can be read together with its child's.
	candidates := read(n, n.s.Firewalls, holder.SubscriptionID().Provider(firewalls))
	read(n, n.s.FirewallPolicies, holder.SubscriptionID().Provider(firewallPolicies))
	if why := cmp.Or(whyNot(hub, holder), candidates.Why()); why != "" {
		return unknown(why)
	}

	// Private ranges repeat, so the subnet tells the firewall, and not the address alone.
	inSubnet := func(card arm.Part[arm.Frontend]) bool { return card.Props.Subnet.ID.Is(subnet.ID) }
	found, ok := lists.First(candidates.Value, func(f arm.Firewall) bool { return slices.ContainsFunc(f.Cards, inSubnet) })
	switch user := subnet.FirstCard[0].ID.Parent(); {
	case ok:
		firewall := n.firewall(found, subnet)
		if firewall.Address == address.Addr() {
			return firewall, Step{}
		}
		none.Firewall = firewall
		none.Says = fmt.Sprintf("nothing is at %s: %s has %s", nextHop, found.ID.Label(), firewall.Address)
	case subnet.FirstCard[0].ID != "":
		return unknown("needs " + firewalls + "/read on " + string(user))
	default:
		none.Says = fmt.Sprintf("nothing is at %s: the firewall of %s is stopped or gone", nextHop, holder.Label())
		isStopped := func(f arm.Firewall) bool {
			return len(f.Cards) == 0 && f.Hub.ID == "" && holder.GroupID().Contains(f.ID)
		}
		if stopped := lists.Where(candidates.Value, isStopped); len(stopped) == 1 {
			none.Firewall = &Firewall{Firewall: &stopped[0]}
			none.Says = fmt.Sprintf("nothing is at %s: %s is stopped", nextHop, stopped[0].ID.Label())
		}
	}
	none.Access, none.Subnet = Blocked, subnet
	return nil, none
}

// mostHubSubscriptions bounds the search for a hub, of which a connected network knows nothing but the name.
const mostHubSubscriptions = 100

// hubFirewall finds the firewall of the Virtual WAN hub that a peering leads to. It is nil if none can be seen.
func (n *Network) hubFirewall(peering arm.Part[arm.Peering]) (firewall *Firewall, unknown string) {
	isIt := func(f arm.Firewall) bool {
		isNamed := strings.HasPrefix(strings.ToLower(peering.Props.Remote.ID.Name()), "hv_"+strings.ToLower(f.Hub.ID.Name())+"_")
		isInside := Within(Prefixes(peering.Props.RemoteSpace.Prefixes...), IPv4(f.HubAddresses.Private))
		return f.Hub.ID != "" && isInside && (isNamed || !strings.Contains(peering.Props.Remote.ID.Name()[len("HV_"):], "_"))
	}
	subscriptions := read(n, n.s.Subscriptions, "/subscriptions")
	candidates, why := readAcross(n, n.s.Firewalls, []arm.ID{n.s.NodeGroup.SubscriptionID()}, firewalls)
	if !slices.ContainsFunc(candidates, isIt) {
		var scopes []arm.ID
		for _, subscription := range subscriptions.Value[:min(len(subscriptions.Value), mostHubSubscriptions)] {
			scopes = append(scopes, subscription.ID)
		}
		candidates, why = readAcross(n, n.s.Firewalls, scopes, firewalls)
	}
	if found, ok := lists.First(candidates, isIt); ok {
		return n.firewall(found, nil), ""
	}
	return nil, cmp.Or(subscriptions.Why(), why)
}

// hubRoute returns the firewall that a Virtual WAN hub sends a destination to, and how. It is nil where none is seen to.
func (n *Network) hubRoute(vnet *arm.VNet, peering arm.Part[arm.Peering], to Place) (firewall *Firewall, how, unknown string) {
	if firewall, unknown = n.hubFirewall(peering); firewall == nil {
		return nil, "", unknown
	}
	hub := firewall.Hub.ID
	connections := read(n, n.s.HubConnections, hub+"/hubVirtualNetworkConnections")
	intents, tables := read(n, n.s.HubRouting, hub+"/routingIntent"), read(n, n.s.HubRouting, hub+"/hubRouteTables")
	connection, isConnected := lists.First(connections.Value, func(c arm.HubConnection) bool { return c.Properties.VNet.ID.Is(vnet.ID) })
	if why := cmp.Or(connections.Why(), intents.Why(), tables.Why()); why != "" {
		return nil, "", why
	} else if !isConnected {
		return nil, "", "needs Microsoft.Network/virtualHubs/hubVirtualNetworkConnections/read on " + string(hub)
	}

	isPrivate := Within(privateRanges, to.Range)
	takes := func(destination string) bool {
		prefix, _ := Prefix(destination)
		if strings.EqualFold(destination, "Internet") || prefix.Bits() == 0 {
			return !isPrivate && connection.Properties.TakesDefaultRoute
		}
		return isPrivate && strings.EqualFold(destination, "PrivateTraffic") || Covers(prefix, to.Range)
	}
	ownTable := cmp.Or(connection.Properties.Routing.Table.ID, hub.Child("hubRouteTables", "defaultRouteTable"))
	for _, routing := range slices.Concat(intents.Value, lists.Where(tables.Value, func(t arm.HubRouting) bool { return t.ID.Is(ownTable) })) {
		for _, route := range slices.Concat(routing.Properties.Policies, routing.Properties.Routes) {
			if route.NextHop.Is(firewall.ID) && slices.ContainsFunc(route.Destinations, takes) {
				return firewall, fmt.Sprintf("%s of %s sends it to %s", cmp.Or(route.Name, routing.Name), hub.Label(), firewall.ID.Label()), ""
			}
		}
	}
	return nil, "", ""
}
