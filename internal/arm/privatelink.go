package arm

import (
	"slices"
	"strings"
)

// PrivateEndpoint gives a resource an address in a subnet.
type PrivateEndpoint struct {
	Resource
	PrivateEndpointProperties `json:"properties"`
}

// PrivateEndpointProperties is where an endpoint is, and what it leads to.
type PrivateEndpointProperties struct {
	Subnet            Ref                `json:"subnet,omitzero"`
	Cards             []Ref              `json:"networkInterfaces,omitzero"`
	Connections       []Part[Connection] `json:"privateLinkServiceConnections,omitzero"`
	ManualConnections []Part[Connection] `json:"manualPrivateLinkServiceConnections,omitzero"`
	// Names can be empty once a zone group holds them.
	Names []NamedAddresses `json:"customDnsConfigs,omitzero"`
}

// Complete implements the check for hollow replies.
func (e PrivateEndpoint) Complete() bool { return e.ID != "" && e.Subnet.ID != "" }

// Connection returns the endpoint's one connection.
func (e PrivateEndpoint) Connection() Connection {
	if all := slices.Concat(e.Connections, e.ManualConnections); len(all) > 0 {
		return all[0].Props
	}
	return Connection{}
}

// Connection ties an endpoint to a resource. The endpoint's side names the resource, and the resource's the endpoint.
type Connection struct {
	Resource ID       `json:"privateLinkServiceId,omitzero"`
	Groups   []string `json:"groupIds,omitzero"`
	Endpoint Ref      `json:"privateEndpoint,omitzero"`
	State    struct {
		Status string `json:"status,omitzero"`
	} `json:"privateLinkServiceConnectionState,omitzero"`
}

// NamedAddresses is a host name with its addresses.
type NamedAddresses struct {
	Host      string   `json:"fqdn,omitzero"`
	Addresses []string `json:"ipAddresses,omitzero"`
}

// NetworkCard is a private endpoint's network interface.
type NetworkCard struct {
	Resource
	Properties struct {
		Addresses []Part[CardAddress] `json:"ipConfigurations,omitzero"`
	} `json:"properties"`
}

// Complete implements the check for hollow replies.
func (c NetworkCard) Complete() bool { return c.ID != "" && len(c.Properties.Addresses) > 0 }

// CardAddress is an address of a card, with the names that lead to it.
type CardAddress struct {
	Address string `json:"privateIPAddress,omitzero"`
	Link    struct {
		Hosts []string `json:"fqdns,omitzero"`
	} `json:"privateLinkConnectionProperties,omitzero"`
}

// ZoneGroup has Azure keep an endpoint's records in some zones. It links none of them.
type ZoneGroup struct {
	Resource
	Properties struct {
		Zones []Part[ZoneChoice] `json:"privateDnsZoneConfigs,omitzero"`
	} `json:"properties"`
}

// ZoneChoice is one zone of a group.
type ZoneChoice struct {
	Zone ID `json:"privateDnsZoneId,omitzero"`
}

// NetworkLink links a private DNS zone or a forwarding ruleset to a virtual network.
type NetworkLink struct {
	Resource
	NetworkLinkProperties `json:"properties"`
}

// NetworkLinkProperties is a link's network, and what a zone does there with a name that it lacks.
type NetworkLinkProperties struct {
	VNet       Ref    `json:"virtualNetwork,omitzero"`
	Resolution string `json:"resolutionPolicy,omitzero"`
}

// Complete implements the check for hollow replies.
func (l NetworkLink) Complete() bool { return l.ID != "" && l.VNet.ID != "" }

// FallsBack reports whether a name that the zone lacks is asked of public DNS.
func (l NetworkLink) FallsBack() bool { return strings.EqualFold(l.Resolution, "NxDomainRedirect") }

// Record is an A or CNAME record set of a private zone.
type Record struct {
	Resource
	Properties struct {
		Addresses []RecordAddress `json:"aRecords,omitzero"`
		Alias     struct {
			Host string `json:"cname,omitzero"`
		} `json:"cnameRecord,omitzero"`
	} `json:"properties"`
}

// RecordAddress is one A record.
type RecordAddress struct {
	Address string `json:"ipv4Address"`
}

// Resolver is a private DNS resolver, or one of its inbound endpoints.
type Resolver struct {
	Resource
	Properties struct {
		VNet      Ref           `json:"virtualNetwork,omitzero"`
		Addresses []CardAddress `json:"ipConfigurations,omitzero"`
	} `json:"properties"`
}

// ForwardingRule sends the questions for a domain to other DNS servers.
type ForwardingRule struct {
	Resource
	Properties struct {
		Domain  string      `json:"domainName,omitzero"`
		State   string      `json:"forwardingRuleState,omitzero"`
		Servers []DNSServer `json:"targetDnsServers,omitzero"`
	} `json:"properties"`
}

// DNSServer is where a forwarding rule sends questions.
type DNSServer struct {
	Address string `json:"ipAddress"`
}

// GuardedService is a Key Vault, a storage account or a registry, with the firewall of its own.
type GuardedService struct {
	Resource
	GuardedServiceProperties `json:"properties"`
}

// GuardedServiceProperties says from where a service may be reached.
type GuardedServiceProperties struct {
	PublicAccess string             `json:"publicNetworkAccess,omitzero"`
	Rules        AccessRules        `json:"networkAcls,omitzero"`
	Connections  []Part[Connection] `json:"privateEndpointConnections,omitzero"`

	RegistryRules AccessRules `json:"networkRuleSet,omitzero"`
	DataHosts     []string    `json:"dataEndpointHostNames,omitzero"`
}

// AccessRules is a service's own firewall.
type AccessRules struct {
	Default   string `json:"defaultAction,omitzero"`
	Bypass    string `json:"bypass,omitzero"`
	Addresses []Word `json:"ipRules,omitzero"`
	Subnets   []Ref  `json:"virtualNetworkRules,omitzero"`
}
