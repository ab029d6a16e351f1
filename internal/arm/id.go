// Package arm holds the parts of Azure Resource Manager's resources that the checks read.
//
// The types follow the wire format. Unlike the SDK's models they have no pointers to forget, decode in one pass,
// match keys in any letter case (the portal changes it), and drop every field that could hold a secret.
package arm

import (
	"slices"
	"strings"
)

// ID is a resource ID or a scope. Azure ignores its letter case.
type ID string

// GroupID is the ID of a resource group.
func GroupID(subscription, group string) ID {
	return ID("/subscriptions/" + subscription + "/resourceGroups/" + group)
}

// Provider is the ID of a resource or collection below id, such as "Microsoft.Network/loadBalancers/kubernetes".
func (id ID) Provider(path string) ID { return id + "/providers/" + ID(path) }

// Child is the ID of a resource inside id.
func (id ID) Child(kind, name string) ID { return id + ID("/"+kind+"/"+name) }

// Key is the form to compare and index by.
func (id ID) Key() string { return strings.ToLower(strings.TrimRight(string(id), "/")) }

// Is reports whether both name one resource.
func (id ID) Is(other ID) bool { return id != "" && id.Key() == other.Key() }

// Contains reports whether other is id or lies below it.
func (id ID) Contains(other ID) bool {
	return id != "" && strings.HasPrefix(other.Key()+"/", id.Key()+"/")
}

func (id ID) segments() []string { return strings.Split(strings.Trim(string(id), "/"), "/") }

func (id ID) after(keyword string, position int) string {
	if s := id.segments(); len(s) > position+1 && strings.EqualFold(s[position], keyword) {
		return s[position+1]
	}
	return ""
}

// Subscription is the subscription's GUID.
func (id ID) Subscription() string { return id.after("subscriptions", 0) }

// Group is the resource group's name.
func (id ID) Group() string { return id.after("resourceGroups", 2) }

// SubscriptionID is the scope of the subscription that holds id.
func (id ID) SubscriptionID() ID { return ID("/subscriptions/" + id.Subscription()) }

// GroupID is the scope of the resource group that holds id.
func (id ID) GroupID() ID { return GroupID(id.Subscription(), id.Group()) }

// Name is the last segment.
func (id ID) Name() string {
	trimmed := strings.TrimRight(string(id), "/")
	return trimmed[strings.LastIndexByte(trimmed, '/')+1:]
}

// Parent is the resource that holds a child, such as a subnet's virtual network.
func (id ID) Parent() ID {
	s := id.segments()
	return ID("/" + strings.Join(s[:max(len(s)-2, 0)], "/"))
}

// Kind is the last type segment in lower case, such as "subnets".
func (id ID) Kind() string {
	s := id.segments()
	return strings.ToLower(s[max(len(s)-2, 0)])
}

// Collection is the list of all resources of a top-level resource's type in its subscription, or "" for any other ID.
func (id ID) Collection() ID {
	const topLevel = 8
	if s := id.segments(); len(s) == topLevel {
		return id.SubscriptionID().Provider(s[5] + "/" + s[6])
	}
	return ""
}

// IsCollection reports whether id names a list of resources, and not one of them.
func (id ID) IsCollection() bool { return len(id.segments())%2 == 1 }

// Valid reports whether id is a path that stays where it says. IDs also come from ConfigMaps and annotations.
func (id ID) Valid() bool {
	s := id.segments()
	return strings.HasPrefix(string(id), "/") && slices.Contains([]string{"subscriptions", "providers"}, strings.ToLower(s[0])) &&
		!slices.ContainsFunc(s, func(segment string) bool {
			return segment == "" || segment == "." || segment == ".." ||
				strings.ContainsFunc(segment, func(r rune) bool { return r < ' ' || strings.ContainsRune(`?#%\`, r) })
		})
}

var nouns = map[string]string{
	"resourcegroups": "resource group", "subnets": "subnet", "virtualnetworks": "virtual network",
	"applicationgateways": "gateway", "publicipaddresses": "public IP", "publicipprefixes": "public IP prefix",
	"userassignedidentities": "identity", "routetables": "route table", "networksecuritygroups": "security group",
	"dnszones": "DNS zone", "privatednszones": "private DNS zone", "vaults": "Key Vault", "secrets": "secret", "managedclusters": "cluster",
	"agentpools": "node pool", "loadbalancers": "load balancer", "subscriptions": "subscription",
	"azurefirewalls": "firewall", "firewallpolicies": "firewall policy", "ipgroups": "IP group", "natgateways": "NAT gateway",
	"privateendpoints": "private endpoint", "storageaccounts": "storage account", "registries": "registry",
	"virtualhubs": "hub", "dnsresolvers": "private resolver", "dnsforwardingrulesets": "forwarding ruleset",
	"applicationgatewaywebapplicationfirewallpolicies": "WAF policy",
}

// Label names the resource for a person: "subnet gateway".
func (id ID) Label() string { return strings.TrimSpace(nouns[id.Kind()] + " " + id.Name()) }

// keywords are the fixed segments of IDs, as Azure's specification spells them.
var keywords = strings.Fields(`subscriptions resourceGroups providers Microsoft.Network Microsoft.ContainerService Microsoft.Authorization
	Microsoft.ManagedIdentity Microsoft.KeyVault Microsoft.ServiceNetworking Microsoft.OperationalInsights virtualNetworks subnets
	applicationGateways publicIPAddresses publicIPPrefixes userAssignedIdentities routeTables networkSecurityGroups securityRules
	dnsZones privateDnsZones virtualNetworkLinks vaults secrets managedClusters agentPools roleAssignments firewallPolicies
	trafficControllers applicationGatewayWebApplicationFirewallPolicies natGateways workspaces`)

// Canonical spells the ID's fixed segments as Terraform's provider demands. Azure itself takes and gives any letter case.
func (id ID) Canonical() ID {
	segments := strings.Split(string(id), "/")
	for i, segment := range segments {
		isFixed := i%2 == 1 || i > 0 && i%2 == 0 && segments[i-1] == "providers"
		if at := slices.IndexFunc(keywords, func(word string) bool { return strings.EqualFold(word, segment) }); isFixed && at >= 0 {
			segments[i] = keywords[at]
		}
	}
	return ID(strings.Join(segments, "/"))
}
