package arm

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Firewall is an Azure Firewall, in a virtual network or in a Virtual WAN hub.
type Firewall struct {
	Resource
	FirewallProperties `json:"properties"`
}

// FirewallProperties is a firewall's addresses, and its policy or its classic rules.
type FirewallProperties struct {
	State  State            `json:"provisioningState,omitzero"`
	Cards  []Part[Frontend] `json:"ipConfigurations,omitzero"`
	Policy Ref              `json:"firewallPolicy,omitzero"`
	// ManagementCard lets the firewall send the rest of its traffic elsewhere than straight out.
	ManagementCard Ref `json:"managementIpConfiguration,omitzero"`

	Hub          Ref          `json:"virtualHub,omitzero"`
	HubAddresses HubAddresses `json:"hubIPAddresses,omitzero"`

	NATRules         []Part[RuleCollection] `json:"natRuleCollections,omitzero"`
	NetworkRules     []Part[RuleCollection] `json:"networkRuleCollections,omitzero"`
	ApplicationRules []Part[RuleCollection] `json:"applicationRuleCollections,omitzero"`
	Classic          ClassicSettings        `json:"additionalProperties,omitzero"`
}

// Complete implements the check for hollow replies.
func (f Firewall) Complete() bool { return f.ID != "" && f.State != "" }

// HubAddresses are those of a firewall in a Virtual WAN hub.
type HubAddresses struct {
	Private string `json:"privateIPAddress,omitzero"`
	Public  struct {
		Addresses []HubAddress `json:"addresses,omitzero"`
	} `json:"publicIPs,omitzero"`
}

// HubAddress is one public address of a firewall in a hub.
type HubAddress struct {
	Address string `json:"address"`
}

// ClassicSettings are the settings of a firewall that has no policy. Lists are joined by commas.
type ClassicSettings struct {
	DNSProxy      string `json:"Network.DNS.EnableProxy,omitzero"`
	DNSServers    string `json:"Network.DNS.Servers,omitzero"`
	PrivateRanges string `json:"Network.SNAT.PrivateRanges,omitzero"`
}

// FirewallPolicy holds a firewall's rules and settings, after those of its parent.
type FirewallPolicy struct {
	Resource
	FirewallPolicyProperties `json:"properties"`
}

// FirewallPolicyProperties is a policy's parent, groups and settings.
type FirewallPolicyProperties struct {
	State  State       `json:"provisioningState,omitzero"`
	Parent Ref         `json:"basePolicy,omitzero"`
	Groups []Ref       `json:"ruleCollectionGroups,omitzero"`
	DNS    FirewallDNS `json:"dnsSettings,omitzero"`
	SNAT   struct {
		PrivateRanges []string `json:"privateRanges,omitzero"`
	} `json:"snat,omitzero"`
}

// Complete implements the check for hollow replies.
func (p FirewallPolicy) Complete() bool { return p.ID != "" && p.State != "" }

// FirewallDNS says whether a firewall answers DNS, and whom it asks.
type FirewallDNS struct {
	Proxy   bool     `json:"enableProxy,omitzero"`
	Servers []string `json:"servers,omitzero"`
}

// RuleGroup is a rule collection group of a policy.
type RuleGroup struct {
	Resource
	RuleGroupProperties `json:"properties"`
}

// RuleGroupProperties is a group's place in its policy, and its collections in no order.
type RuleGroupProperties struct {
	Priority    int              `json:"priority"`
	Collections []RuleCollection `json:"ruleCollections,omitzero"`
}

// Complete implements the check for hollow replies.
func (g RuleGroup) Complete() bool { return g.ID != "" && g.Priority > 0 }

// RuleCollection is rules that share an action.
type RuleCollection struct {
	Type     string         `json:"ruleCollectionType,omitzero"`
	Name     string         `json:"name,omitzero"`
	Priority int            `json:"priority,omitzero"`
	Action   RuleAction     `json:"action,omitzero"`
	Rules    []FirewallRule `json:"rules,omitzero"`
}

// RuleAction is Allow, Deny or DNAT, in any letter case.
type RuleAction struct {
	Type string `json:"type,omitzero"`
}

// RuleType says in which of a firewall's passes a rule is tried.
type RuleType string

// The rule types.
const (
	NATRule         RuleType = "NatRule"
	NetworkRule     RuleType = "NetworkRule"
	ApplicationRule RuleType = "ApplicationRule"
)

// FirewallRule is a rule of any type. A classic rule has the type of the list that its collection is in.
type FirewallRule struct {
	Type RuleType `json:"ruleType,omitzero"`
	Name string   `json:"name,omitzero"`

	Sources      []string `json:"sourceAddresses,omitzero"`
	SourceGroups []ID     `json:"sourceIpGroups,omitzero"`

	IPProtocols       []string       `json:"ipProtocols,omitzero"`
	Protocols         []RuleProtocol `json:"protocols,omitzero"`
	Ports             []string       `json:"destinationPorts,omitzero"`
	Destinations      []string       `json:"destinationAddresses,omitzero"`
	DestinationGroups []ID           `json:"destinationIpGroups,omitzero"`
	DestinationNames  []string       `json:"destinationFqdns,omitzero"`

	Names      []string `json:"targetFqdns,omitzero"`
	NameTags   []string `json:"fqdnTags,omitzero"`
	URLs       []string `json:"targetUrls,omitzero"`
	Categories []string `json:"webCategories,omitzero"`

	TranslatedAddress string `json:"translatedAddress,omitzero"`
	TranslatedName    string `json:"translatedFqdn,omitzero"`
	TranslatedPort    string `json:"translatedPort,omitzero"`
}

// RuleProtocol is an application rule's protocol and port. In other classic rules it is a bare name, such as "TCP".
type RuleProtocol struct {
	Type string `json:"protocolType"`
	Port int32  `json:"port"`
}

type plainProtocol RuleProtocol

// UnmarshalJSON takes both forms.
func (p *RuleProtocol) UnmarshalJSON(raw []byte) error {
	if strings.HasPrefix(string(raw), `"`) {
		return json.Unmarshal(raw, &p.Type)
	}
	return json.Unmarshal(raw, (*plainProtocol)(p))
}

// MarshalJSON writes the form that was read.
func (p RuleProtocol) MarshalJSON() ([]byte, error) {
	if p.Port == 0 {
		return json.Marshal(p.Type)
	}
	return json.Marshal(plainProtocol(p))
}

func (p RuleProtocol) String() string {
	return strings.TrimSuffix(fmt.Sprint(p.Type, ":", p.Port), ":0")
}

// IPGroup is a named list of addresses and ranges.
type IPGroup struct {
	Resource
	Properties struct {
		Addresses []string `json:"ipAddresses"`
	} `json:"properties"`
}

// Complete implements the check for hollow replies.
func (g IPGroup) Complete() bool { return g.ID != "" && g.Properties.Addresses != nil }

// HubConnection joins a virtual network to a Virtual WAN hub.
type HubConnection struct {
	Resource
	Properties struct {
		VNet Ref `json:"remoteVirtualNetwork,omitzero"`
		// TakesDefaultRoute says that the network learns the hub's route to the Internet.
		TakesDefaultRoute bool `json:"enableInternetSecurity,omitzero"`
		Routing           struct {
			Table Ref `json:"associatedRouteTable,omitzero"`
		} `json:"routingConfiguration,omitzero"`
	} `json:"properties"`
}

// HubRouting is a hub's routing intent, or one of its route tables.
type HubRouting struct {
	Resource
	Properties struct {
		Policies []HubRoute `json:"routingPolicies,omitzero"`
		Routes   []HubRoute `json:"routes,omitzero"`
	} `json:"properties"`
}

// HubRoute sends ranges, "Internet" or "PrivateTraffic" to a resource.
type HubRoute struct {
	Name         string   `json:"name,omitzero"`
	Destinations []string `json:"destinations,omitzero"`
	NextHop      ID       `json:"nextHop,omitzero"`
}
