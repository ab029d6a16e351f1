package arm

import (
	"slices"
	"strings"
)

// VNet is a virtual network.
type VNet struct {
	Resource
	VNetProperties `json:"properties"`
}

// VNetProperties is a virtual network's layout.
type VNetProperties struct {
	Space    AddressSpace    `json:"addressSpace,omitzero"`
	Subnets  []Subnet        `json:"subnets,omitzero"`
	Peerings []Part[Peering] `json:"virtualNetworkPeerings,omitzero"`
	DHCP     struct {
		DNSServers []string `json:"dnsServers,omitzero"`
	} `json:"dhcpOptions,omitzero"`
	// NATGateway serves the subnets that have none of their own.
	NATGateway Ref `json:"defaultPublicNatGateway,omitzero"`
}

// Complete implements the check for hollow replies.
func (v VNet) Complete() bool {
	isHollow := func(subnet Subnet) bool { return subnet.ID == "" }
	return v.ID != "" && len(v.Space.Prefixes) > 0 && v.Subnets != nil && !slices.ContainsFunc(v.Subnets, isHollow)
}

// AddressSpace is a list of CIDR ranges.
type AddressSpace struct {
	Prefixes []string `json:"addressPrefixes,omitzero"`
}

// Subnet is a range of a virtual network.
type Subnet struct {
	Resource
	SubnetProperties `json:"properties"`
}

// SubnetProperties is a subnet's range and attachments.
type SubnetProperties struct {
	State         State              `json:"provisioningState,omitzero"`
	Prefix        string             `json:"addressPrefix,omitzero"`
	Prefixes      []string           `json:"addressPrefixes,omitzero"`
	SecurityGroup Ref                `json:"networkSecurityGroup,omitzero"`
	RouteTable    Ref                `json:"routeTable,omitzero"`
	NATGateway    Ref                `json:"natGateway,omitzero"`
	Delegations   []Part[Delegation] `json:"delegations,omitzero"`

	ServiceEndpoints []ServiceEndpoint `json:"serviceEndpoints,omitzero"`
	PrivateEndpoints []Ref             `json:"privateEndpoints,omitzero"`
	// EndpointPolicies says whether routes and security groups apply to the private endpoints.
	EndpointPolicies string `json:"privateEndpointNetworkPolicies,omitzero"`
	DefaultOutbound  *bool  `json:"defaultOutboundAccess,omitzero"`
	// FirstCard shows whether anything has an address here, without keeping thousands of IDs.
	FirstCard [1]Ref `json:"ipConfigurations,omitzero"`
}

// ServiceEndpoint takes a subnet's traffic for one kind of Azure service straight there.
type ServiceEndpoint struct {
	Service string `json:"service"`
}

// Usage is how many addresses a subnet has, and how many are taken.
type Usage struct {
	Resource
	Taken float64 `json:"currentValue"`
	Limit float64 `json:"limit"`
}

// IsDelegatedTo reports whether the subnet is handed to a service.
func (s Subnet) IsDelegatedTo(service string) bool {
	return slices.ContainsFunc(s.Delegations, func(d Part[Delegation]) bool { return strings.EqualFold(d.Props.Service, service) })
}

// Ranges lists the subnet's CIDR ranges.
func (s Subnet) Ranges() []string { return oneOrMany(s.Prefix, s.Prefixes) }

func oneOrMany(one string, many []string) []string {
	if one == "" || slices.Contains(many, one) {
		return many
	}
	return append([]string{one}, many...)
}

// Delegation hands a subnet to one Azure service.
type Delegation struct {
	Service string `json:"serviceName,omitzero"`
}

// Peering is one direction of a link between virtual networks.
type Peering struct {
	Remote         Ref          `json:"remoteVirtualNetwork,omitzero"`
	RemoteSpace    AddressSpace `json:"remoteAddressSpace,omitzero"`
	State          string       `json:"peeringState,omitzero"`
	Access         *bool        `json:"allowVirtualNetworkAccess,omitzero"`
	RemoteGateways bool         `json:"useRemoteGateways,omitzero"`
	Forwarded      *bool        `json:"allowForwardedTraffic,omitzero"`
}

// Open reports whether the peering carries traffic.
func (p Peering) Open() bool {
	return strings.EqualFold(p.State, "Connected") && (p.Access == nil || *p.Access)
}

// SecurityGroup is a network security group. Its default rules are the same everywhere, so they are not read.
type SecurityGroup struct {
	Resource
	Properties struct {
		Rules []Part[SecurityRule] `json:"securityRules"`
	} `json:"properties"`
}

// Complete implements the check for hollow replies.
func (g SecurityGroup) Complete() bool { return g.ID != "" && g.Properties.Rules != nil }

// SecurityRule allows or denies some flows.
type SecurityRule struct {
	Priority          int      `json:"priority,omitzero"`
	Access            string   `json:"access,omitzero"`
	Direction         string   `json:"direction,omitzero"`
	Protocol          string   `json:"protocol,omitzero"`
	Source            string   `json:"sourceAddressPrefix,omitzero"`
	Sources           []string `json:"sourceAddressPrefixes,omitzero"`
	SourceGroups      []Ref    `json:"sourceApplicationSecurityGroups,omitzero"`
	SourcePort        string   `json:"sourcePortRange,omitzero"`
	SourcePorts       []string `json:"sourcePortRanges,omitzero"`
	Destination       string   `json:"destinationAddressPrefix,omitzero"`
	Destinations      []string `json:"destinationAddressPrefixes,omitzero"`
	DestinationGroups []Ref    `json:"destinationApplicationSecurityGroups,omitzero"`
	Port              string   `json:"destinationPortRange,omitzero"`
	Ports             []string `json:"destinationPortRanges,omitzero"`
}

// From lists the rule's source ranges and tags.
func (r SecurityRule) From() []string { return oneOrMany(r.Source, r.Sources) }

// To lists the rule's destination ranges and tags.
func (r SecurityRule) To() []string { return oneOrMany(r.Destination, r.Destinations) }

// FromPorts lists the rule's source port ranges.
func (r SecurityRule) FromPorts() []string { return oneOrMany(r.SourcePort, r.SourcePorts) }

// ToPorts lists the rule's destination port ranges.
func (r SecurityRule) ToPorts() []string { return oneOrMany(r.Port, r.Ports) }

// RouteTable is a set of user-defined routes.
type RouteTable struct {
	Resource
	Properties struct {
		Routes     []Part[Route] `json:"routes"`
		IgnoresBGP bool          `json:"disableBgpRoutePropagation,omitzero"`
	} `json:"properties"`
}

// Complete implements the check for hollow replies.
func (t RouteTable) Complete() bool { return t.ID != "" && t.Properties.Routes != nil }

// Route sends a range to a next hop.
type Route struct {
	Prefix  string `json:"addressPrefix,omitzero"`
	NextHop string `json:"nextHopType,omitzero"`
	Address string `json:"nextHopIpAddress,omitzero"`
}

// Via names the next hop.
func (r Route) Via() string { return strings.TrimSpace(r.NextHop + " " + r.Address) }

// PublicIP is a public IP address or a prefix of them.
type PublicIP struct {
	Resource
	SKU                SKU `json:"sku,omitzero"`
	PublicIPProperties `json:"properties"`
}

// PublicIPProperties is an address and what holds it.
type PublicIPProperties struct {
	State        State  `json:"provisioningState,omitzero"`
	Address      string `json:"ipAddress,omitzero"`
	Prefix       string `json:"ipPrefix,omitzero"`
	PrefixLength int    `json:"prefixLength,omitzero"`
	Version      string `json:"publicIPAddressVersion,omitzero"`
	Allocation   string `json:"publicIPAllocationMethod,omitzero"`
	Attachment   Ref    `json:"ipConfiguration,omitzero"`
	NATGateway   Ref    `json:"natGateway,omitzero"`
}

// Complete implements the check for hollow replies.
func (p PublicIP) Complete() bool { return p.ID != "" && p.State != "" }

// Basic reports whether the IP has the retired Basic SKU.
func (p PublicIP) Basic() bool { return strings.EqualFold(p.SKU.Name, "Basic") }

// Holder is the resource that uses the IP, or "".
func (p PublicIP) Holder() ID {
	if p.Attachment.ID != "" {
		return p.Attachment.ID.Parent()
	}
	return p.NATGateway.ID
}

// Label names the IP with its address.
func (p PublicIP) Label() string {
	if address := p.Address + p.Prefix; address != "" {
		return p.ID.Name() + " (" + address + ")"
	}
	return p.ID.Name()
}

// NATGateway is a NAT gateway.
type NATGateway struct {
	Resource
	Properties struct {
		IPs      []Ref `json:"publicIpAddresses,omitzero"`
		Prefixes []Ref `json:"publicIpPrefixes,omitzero"`
	} `json:"properties"`
}

// LoadBalancer is an Azure load balancer.
type LoadBalancer struct {
	Resource
	LoadBalancerProperties `json:"properties"`
}

// LoadBalancerProperties is a load balancer's frontends, probes and egress.
type LoadBalancerProperties struct {
	State         State                 `json:"provisioningState,omitzero"`
	Frontends     []Part[Frontend]      `json:"frontendIPConfigurations,omitzero"`
	Probes        []Part[Probe]         `json:"probes,omitzero"`
	Rules         []Part[BalancingRule] `json:"loadBalancingRules,omitzero"`
	OutboundRules []Part[OutboundRule]  `json:"outboundRules,omitzero"`
}

// Complete implements the check for hollow replies.
func (b LoadBalancer) Complete() bool { return b.ID != "" && b.State != "" }

// BalancingRule forwards a port to the nodes that pass its probe.
type BalancingRule struct {
	FrontendPort int32 `json:"frontendPort,omitzero"`
	Probe        Ref   `json:"probe,omitzero"`
}

// OutboundRule shares the frontends' ports among the nodes.
type OutboundRule struct {
	Ports       int   `json:"allocatedOutboundPorts"`
	IdleMinutes int   `json:"idleTimeoutInMinutes,omitzero"`
	Frontends   []Ref `json:"frontendIPConfigurations,omitzero"`
}
