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

// Endpoint is a private endpoint with the names that should lead to it.
type Endpoint struct {
	*arm.PrivateEndpoint
	// Hosts gives each name's address, which is the zero Addr where that is not known.
	Hosts map[string]netip.Addr
	// Unknown says why its names could not be read.
	Unknown string
}

// Has reports whether an address is one of the endpoint's.
func (e *Endpoint) Has(address netip.Addr) bool {
	for _, own := range e.Hosts {
		if own == address {
			return true
		}
	}
	return false
}

// Endpoints lists the private endpoints in the cluster's own network. why says that some could not be read.
func (n *Network) Endpoints() (endpoints []*Endpoint, why string) {
	if n.own == nil {
		n.own = new(n.readEndpoints())
	}
	return n.own.Value, n.own.Reason
}

func (n *Network) readEndpoints() (own snapshot.Read[[]*Endpoint]) {
	vnet := n.Home()
	if !vnet.OK() {
		return snapshot.Failed[[]*Endpoint](vnet.Why())
	}
	own.Reason = n.s.NotInFormat1("private endpoints")
	for _, subnet := range vnet.Value.Subnets {
		for _, ref := range subnet.PrivateEndpoints {
			if list := read(n, n.s.PrivateEndpoints, ref.ID.Collection()); list.State == "" {
				own.Reason = list.Why() // one list will serve them all, and their zones can be listed meanwhile
				n.zonesNear("")
			} else if endpoint := n.endpoint(ref.ID); endpoint.OK() {
				own.Value = append(own.Value, endpoint.Value)
				own.Reason = cmp.Or(own.Reason, endpoint.Value.Unknown)
			} else {
				own.Reason = cmp.Or(own.Reason, endpoint.Why())
			}
		}
	}
	return own
}

func (n *Network) endpoint(id arm.ID) snapshot.Read[*Endpoint] {
	found := readOne(n, n.s.PrivateEndpoints, id)
	if !found.OK() {
		return snapshot.Without[*Endpoint](found)
	}
	e := &Endpoint{PrivateEndpoint: found.Value, Hosts: map[string]netip.Addr{}}
	for _, name := range e.Names {
		e.Hosts[strings.ToLower(name.Host)] = IPv4(name.Addresses...).Addr()
	}
	if len(e.Hosts) == 0 && len(e.Cards) > 0 {
		card := readOne(n, n.s.NetworkCards, e.Cards[0].ID)
		if e.Unknown = card.Why(); card.OK() {
			for _, address := range card.Value.Properties.Addresses {
				for _, host := range address.Props.Link.Hosts {
					e.Hosts[strings.ToLower(host)] = IPv4(address.Props.Address).Addr()
				}
			}
		}
	}
	if host := usualHost(e.Connection()); len(e.Hosts) == 0 && e.Unknown == "" && host != "" {
		e.Hosts[host] = netip.Addr{}
	}
	return snapshot.Found(e)
}

// usualHost is the name that a connection's resource has in the public cloud, for an endpoint that lists none.
func usualHost(connection arm.Connection) string {
	group := strings.ToLower(strings.Join(connection.Groups, ""))
	suffix := map[string]string{
		"storageaccounts": "." + group + ".core.windows.net",
		"vaults":          ".vault.azure.net",
		"registries":      ".azurecr.io",
		"servers":         ".database.windows.net",
		"namespaces":      ".servicebus.windows.net",
	}[connection.Resource.Kind()]
	isUsual := slices.Contains([]string{"blob", "file", "queue", "table", "dfs", "vault", "registry", "sqlserver", "namespace"}, group)
	if suffix == "" || !isUsual {
		return ""
	}
	return strings.ToLower(connection.Resource.Name()) + suffix
}

// ownEndpointsFor lists the endpoints in the cluster's network that a name should lead to.
func (n *Network) ownEndpointsFor(host string) []*Endpoint {
	if n.byHost == nil {
		n.byHost = map[string][]*Endpoint{}
		endpoints, _ := n.Endpoints()
		for _, endpoint := range endpoints {
			for name := range endpoint.Hosts {
				n.byHost[name] = append(n.byHost[name], endpoint)
			}
		}
	}
	return n.byHost[host]
}

// allEndpointsFor adds the endpoints elsewhere that the name's resource lists. isWhole says that there is no other.
func (n *Network) allEndpointsFor(host string) (endpoints []*Endpoint, isWhole bool) {
	endpoints = slices.Clone(n.ownEndpointsFor(host))
	service := n.serviceFor(host)
	if service == nil || !service.OK() {
		return endpoints, false
	}
	isWhole = true
	for _, connection := range service.Value.Connections {
		id := connection.Props.Endpoint.ID
		if id == "" || slices.ContainsFunc(endpoints, func(e *Endpoint) bool { return e.ID.Is(id) }) {
			continue
		}
		other := n.endpoint(id)
		if isWhole = isWhole && !other.Unknown() && (other.Absent() || other.Value.Unknown == ""); other.OK() {
			if _, serves := other.Value.Hosts[host]; serves {
				endpoints = append(endpoints, other.Value)
			}
		}
	}
	return endpoints, isWhole
}

// serviceFor finds the Key Vault, storage account or registry that has a name. It is nil for any other kind of name.
func (n *Network) serviceFor(host string) *snapshot.Read[*arm.GuardedService] {
	collection := familyOf(host).collection
	if collection == "" {
		return nil
	}
	if own := n.ownEndpointsFor(host); len(own) > 0 && own[0].Connection().Resource.Valid() {
		return new(readOne(n, n.s.GuardedServices, own[0].Connection().Resource))
	}
	name, _, _ := strings.Cut(host, ".")
	if familyOf(host).tag != "azurekeyvault" { // only a vault's name can have a hyphen
		name, _, _ = strings.Cut(name, "-")
	}
	services, why := readAcross(n, n.s.GuardedServices, n.nearSubscriptions(n.homeID()), collection)
	if found, ok := lists.First(services, func(s arm.GuardedService) bool { return strings.EqualFold(s.ID.Name(), name) }); ok {
		return new(snapshot.Found(&found))
	} else if why != "" {
		return new(snapshot.Failed[*arm.GuardedService](why))
	}
	return new(snapshot.Missing[*arm.GuardedService]())
}

// endpointObeys reports whether an endpoint's subnet turns on all network policies for it, or the one named.
func (n *Network) endpointObeys(endpoint *Endpoint, policy string) bool {
	read(n, n.s.VNets, endpoint.Subnet.ID.Parent())
	subnet := n.s.Subnet(endpoint.Subnet.ID)
	// One that was not read may, and the filter's own step then says that it is unknown.
	return !subnet.OK() || strings.EqualFold(subnet.Value.EndpointPolicies, "Enabled") || strings.EqualFold(subnet.Value.EndpointPolicies, policy)
}

func endpointStep(endpoint *Endpoint) []Step {
	if endpoint == nil {
		return nil
	}
	connection := endpoint.Connection()
	step := Step{By: ByTarget, Says: endpoint.ID.Label() + " to " + connection.Resource.Label() + " is " + cmp.Or(connection.State.Status, "not connected")}
	if !strings.EqualFold(connection.State.Status, "Approved") {
		step.Access = Blocked
	}
	return []Step{step}
}
