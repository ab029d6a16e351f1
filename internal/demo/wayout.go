package demo

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
)

// The hub, which is in a subscription of its own.
const (
	HubSubscription arm.ID = "/subscriptions/00000000-0000-4000-8000-0000000000ab"
	HubGroup               = HubSubscription + "/resourceGroups/rg-hub"
	FirewallAddress        = "10.99.0.4"
)

// Hub is a network with an Azure Firewall, whose policy has a parent.
type Hub struct {
	VNet           *arm.VNet
	Firewall       *arm.Firewall
	Parent, Policy *arm.FirewallPolicy
	// AKS is the rule that allows what AKS needs.
	AKS *arm.FirewallRule

	w *World
}

func networkID(group arm.ID, kind, name string) arm.ID {
	return group.Provider("Microsoft.Network/" + kind + "/" + name)
}

// AddSubnet adds a subnet to a network.
func AddSubnet(vnet *arm.VNet, name, prefix string) *arm.Subnet {
	vnet.Subnets = append(vnet.Subnets, arm.Subnet{
		Resource: named(vnet.ID.Child("subnets", name)), SubnetProperties: arm.SubnetProperties{State: arm.Succeeded, Prefix: prefix}})
	return &vnet.Subnets[len(vnet.Subnets)-1]
}

// Peer connects two networks both ways.
func Peer(one, other *arm.VNet) {
	for from, to := range map[*arm.VNet]*arm.VNet{one: other, other: one} {
		peering := arm.Peering{Remote: arm.Ref{ID: to.ID}, RemoteSpace: to.Space, State: "Connected"}
		from.Peerings = append(from.Peerings, arm.Part[arm.Peering]{Name: "to-" + to.Name, Props: peering})
	}
}

// UseHub sends the nodes' egress through a firewall, which leaves from 203.0.113.20 and 203.0.113.21.
// It allows what AKS needs, and *.partner.example.com.
func (w *World) UseHub() *Hub {
	hub := &Hub{w: w, VNet: &arm.VNet{Resource: named(networkID(HubGroup, "virtualNetworks", "vnet-hub"))}}
	hub.VNet.Space.Prefixes = []string{"10.99.0.0/16"}
	Peer(w.VNet, hub.VNet)
	hub.Parent, hub.Policy = w.addPolicy("afwp-company"), w.addPolicy("afwp-europe")
	hub.Policy.Parent.ID = hub.Parent.ID

	hub.Firewall = &arm.Firewall{Resource: named(networkID(HubGroup, "azureFirewalls", "afw-hub"))}
	hub.Firewall.State, hub.Firewall.Policy.ID = arm.Succeeded, hub.Policy.ID
	for i, address := range []string{"203.0.113.20", "203.0.113.21"} {
		ip := w.AddIP(HubGroup, fmt.Sprint("pip-firewall-", i), address)
		hub.Firewall.Cards = append(hub.Firewall.Cards, arm.Part[arm.Frontend]{Props: arm.Frontend{PublicIP: arm.Ref{ID: ip.ID}}})
	}
	subnet, card := AddSubnet(hub.VNet, "AzureFirewallSubnet", "10.99.0.0/26"), &hub.Firewall.Cards[0].Props
	card.Subnet.ID, card.PrivateIP = subnet.ID, FirewallAddress
	subnet.FirstCard[0].ID = hub.Firewall.ID.Child("azureFirewallIpConfigurations", "first")
	w.Put(HubSubscription, arm.Subscription{Resource: named(HubSubscription), DisplayName: "connectivity"})
	w.Put(hub.VNet.ID, hub.VNet)
	w.Put(hub.Firewall.ID, hub.Firewall)

	required := ByName("aks", server, "mcr.microsoft.com", "*.data.mcr.microsoft.com", "management.azure.com",
		"login.microsoftonline.com", "packages.microsoft.com", "packages.aks.azure.com")
	hub.AKS = &hub.AddRules(hub.Policy, 200, "Allow", required, ByName("partners", "*.partner.example.com"))[0]
	w.AddRoutes("nodes", arm.Route{Prefix: "0.0.0.0/0", NextHop: "VirtualAppliance", Address: FirewallAddress})
	w.Hub = hub
	return hub
}

func (w *World) addPolicy(name string) *arm.FirewallPolicy {
	policy := &arm.FirewallPolicy{Resource: named(networkID(HubGroup, "firewallPolicies", name))}
	policy.State = arm.Succeeded
	w.Put(policy.ID, policy)
	return policy
}

// AddRules gives a policy a group with one collection, and returns the rules as they are stored.
func (h *Hub) AddRules(policy *arm.FirewallPolicy, priority int, action string, rules ...arm.FirewallRule) []arm.FirewallRule {
	group := &arm.RuleGroup{Resource: named(policy.ID.Child("ruleCollectionGroups", rules[0].Name))}
	kind := map[string]string{"DNAT": "FirewallPolicyNatRuleCollection"}[action]
	group.Priority, group.Collections = priority, []arm.RuleCollection{{
		Type: cmp.Or(kind, "FirewallPolicyFilterRuleCollection"), Name: rules[0].Name, Priority: 100, Action: arm.RuleAction{Type: action}, Rules: rules}}
	policy.Groups = append(policy.Groups, arm.Ref{ID: group.ID})
	h.w.Put(group.ID, group)
	return rules
}

// Forget takes a name out of the rule for what AKS needs.
func (h *Hub) Forget(host string) {
	h.AKS.Names = slices.DeleteFunc(h.AKS.Names, func(name string) bool { return name == host })
}

// ByName is an application rule for HTTPS from the shop's network.
func ByName(name string, hosts ...string) arm.FirewallRule {
	return arm.FirewallRule{Type: arm.ApplicationRule, Name: name, Sources: []string{"10.40.0.0/14"},
		Protocols: []arm.RuleProtocol{{Type: "Https", Port: 443}}, Names: hosts}
}

// ByAddress is a network rule for TCP from anywhere.
func ByAddress(name, ports string, destinations ...string) arm.FirewallRule {
	return arm.FirewallRule{Type: arm.NetworkRule, Name: name, Sources: []string{"*"},
		IPProtocols: []string{"TCP"}, Ports: []string{ports}, Destinations: destinations}
}

// The shop's storage account, which is reached by a private endpoint.
const (
	StorageHost    = "stshop.blob.core.windows.net"
	StorageAddress = "10.43.0.4"
	BlobZone       = NetworkGroup + "/providers/Microsoft.Network/privateDnsZones/privatelink.blob.core.windows.net"
)

// AddStorage adds a storage account that takes no public traffic, its endpoint, and its record in a zone that is linked nowhere.
func (w *World) AddStorage() *arm.GuardedService {
	account := &arm.GuardedService{Resource: named(Group.Provider("Microsoft.Storage/storageAccounts/stshop"))}
	endpoint := &arm.PrivateEndpoint{Resource: named(networkID(Group, "privateEndpoints", "pe-stshop"))}
	connection := arm.Connection{Resource: account.ID, Groups: []string{"blob"}, Endpoint: arm.Ref{ID: endpoint.ID}}
	connection.State.Status = "Approved"
	account.PublicAccess, account.Connections = "Disabled", []arm.Part[arm.Connection]{{Props: connection}}

	subnet := AddSubnet(w.VNet, "endpoints", "10.43.0.0/24")
	subnet.PrivateEndpoints = []arm.Ref{{ID: endpoint.ID}}
	card := &arm.NetworkCard{Resource: named(networkID(Group, "networkInterfaces", "pe-stshop.nic"))}
	address := arm.CardAddress{Address: StorageAddress}
	address.Link.Hosts = []string{StorageHost}
	card.Properties.Addresses = []arm.Part[arm.CardAddress]{{Props: address}}
	endpoint.Subnet.ID, endpoint.Cards, endpoint.Connections = subnet.ID, []arm.Ref{{ID: card.ID}}, account.Connections

	w.Put(account.ID, account)
	w.Put(endpoint.ID, endpoint)
	w.Put(card.ID, card)
	w.AddRecord(BlobZone, "stshop", StorageAddress)
	return account
}

// AddRecord adds or replaces an A record, and its zone.
func (w *World) AddRecord(zone arm.ID, name, address string) *arm.Record {
	record := &arm.Record{Resource: named(zone.Child("A", name))}
	record.Properties.Addresses = []arm.RecordAddress{{Address: address}}
	w.Put(zone, named(zone))
	w.Put(record.ID, record)
	return record
}

// Link links a zone or a forwarding ruleset to a network.
func (w *World) Link(owner arm.ID, vnet *arm.VNet) *arm.NetworkLink {
	link := &arm.NetworkLink{Resource: named(owner.Child("virtualNetworkLinks", vnet.Name))}
	link.VNet.ID = vnet.ID
	w.Put(link.ID, link)
	return link
}

// FailPull has a Service's pods wait for an image, with the kubelet's words for why.
func (w *World) FailPull(service snapshot.Key, image, why string) {
	w.StopPods(service, func(pod *corev1.Pod) {
		pod.Status.Phase, pod.Spec.Containers[0].Image = corev1.PodPending, image
		pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "Back-off pulling image"}
		w.Warn(pod, "Failed", "Failed to pull image "+image+": "+why)
	})
}

func (w *World) usages() reply {
	var usages []arm.Usage
	for _, subnet := range w.VNet.Subnets {
		const reserved = 5
		size := 1 << (32 - network.IPv4(subnet.Ranges()...).Bits())
		usages = append(usages, arm.Usage{Resource: arm.Resource{ID: subnet.ID}, Limit: float64(size - reserved), Taken: float64(w.Taken[subnet.Name])})
	}
	return page(usages)
}

// rawPart is a part that was written, as it was sent.
type rawPart map[string]any

func (rawPart) Complete() bool { return true }

// writePart creates or deletes a zone's link or a security rule.
func (w *World) writePart(r request, id arm.ID) reply {
	part := rawPart{"id": id, "name": id.Name()}
	var rule arm.Part[arm.SecurityRule]
	if r.Method == http.MethodPut && (json.Unmarshal(r.body, &part) != nil || json.Unmarshal(encode(part), &rule) != nil) {
		return armError(http.StatusBadRequest, "InvalidRequestContent", "")
	}
	if _, exists := w.resources[id.Key()]; exists && r.Header.Get("If-None-Match") == "*" {
		return armError(http.StatusPreconditionFailed, "PreconditionFailed", "It exists.")
	}
	group, isRule := w.resources[id.Parent().Key()].(*arm.SecurityGroup)
	switch w.Put(id, part); {
	case r.Method == http.MethodDelete && isRule:
		group.Properties.Rules = slices.DeleteFunc(group.Properties.Rules, func(r arm.Part[arm.SecurityRule]) bool { return r.Name == id.Name() })
		fallthrough
	case r.Method == http.MethodDelete:
		w.Delete(id)
	case isRule:
		group.Properties.Rules, w.ProbeLog = append(group.Properties.Rules, rule), nil
	}
	return w.begin(r, http.StatusOK, func() {})
}
