package agic

import (
	"cmp"
	"fmt"
	"strings"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/snapshot"
)

// WorkloadIdentityLabel turns on workload identity for a pod.
const WorkloadIdentityLabel = "azure.workload.identity/use"

// UsesWorkloadIdentity reports whether a Helm install is meant to sign in through its service account.
func (i *Install) UsesWorkloadIdentity() bool {
	c := i.Deployment.Value
	return !i.Addon && c != nil && (c.PodLabels[WorkloadIdentityLabel] != "" || c.AccountClientID.Value != "")
}

// WantedClientID is the client ID that AGIC signs in with. The environment wins over the service account.
func (i *Install) WantedClientID() string {
	if c := i.Deployment.Value; c != nil {
		return cmp.Or(i.ClientID, c.AccountClientID.Value)
	}
	return i.ClientID
}

// IdentityHomes lists the subscriptions in which to look for a Helm install's identity.
func (i *Install) IdentityHomes(s *snapshot.Snapshot) []arm.ID {
	if i.Addon || i.WantedClientID() == "" {
		return nil
	}
	return aks.Subscriptions(s.NodeGroup, i.AppGatewayID)
}

// Identity finds the identity that AGIC signs in as. It is absent if no identity that can be read has its client ID.
func (i *Install) Identity(s *snapshot.Snapshot) snapshot.Read[arm.Identity] {
	unknown := snapshot.Failed[arm.Identity]
	switch {
	case i.Unknown != "":
		return unknown(i.Unknown)
	case i.Addon && !s.Cluster.OK():
		return unknown(s.Cluster.Why())
	case i.Addon && s.Cluster.Value.Addons.AGIC.Identity.ObjectID != "":
		id := s.Cluster.Value.Addons.AGIC.Identity
		return snapshot.Found(arm.Identity{Resource: arm.Resource{ID: id.Resource}, Principal: arm.Principal{PrincipalID: id.ObjectID, ClientID: id.ClientID}})
	case i.Addon && s.Cluster.Value.Identity.ObjectID() != "":
		return unknown("AKS has not made the add-on's identity yet")
	case i.Addon || !i.ManagedIdentity && !i.UsesWorkloadIdentity():
		return unknown("AGIC " + aks.ServicePrincipal)
	case i.WantedClientID() == "":
		return unknown(fmt.Sprintf("AGIC %s names no client ID, so its identity cannot be told", i.Key))
	}
	found := snapshot.Missing[arm.Identity]()
	for _, home := range i.IdentityHomes(s) {
		list := s.Identities.At(home)
		if !list.OK() {
			found = unknown(list.Why())
		}
		for _, identity := range list.Value {
			if strings.EqualFold(identity.ClientID, i.WantedClientID()) {
				return snapshot.Found(identity)
			}
		}
	}
	return found
}

// The actions that AGIC needs on its gateway.
const (
	ReadGateway  = "Microsoft.Network/applicationGateways/read"
	WriteGateway = "Microsoft.Network/applicationGateways/write"
	joinPolicy   = "Microsoft.Network/ApplicationGatewayWebApplicationFirewallPolicies/join/action"
)

// Needs lists what AGIC's identity must be allowed in its present mode, and says why the list is short if it is.
func (i *Install) Needs(s *snapshot.Snapshot) (needs []rbac.Need, unknown string) {
	switch gateway := i.AppGateway(s); {
	case gateway.OK():
		return i.needsToWrite(s, gateway.Value), ""
	case gateway.Absent() && i.Creates:
		return i.needsToCreate(s)
	default:
		return nil, gateway.Why()
	}
}

func (i *Install) needsToWrite(s *snapshot.Snapshot, gateway *arm.AppGateway) []rbac.Need {
	needs := []rbac.Need{
		rbac.Network("read", ReadGateway, gateway.ID), rbac.Network("write", WriteGateway, gateway.ID),
		rbac.Network("join", rbac.JoinSubnet, gateway.Subnet()),
	}
	if s.Cluster.OK() && s.Cluster.Value.Network.Overlay() {
		needs = append(needs, rbac.Network("read", "Microsoft.Network/virtualNetworks/subnets/read", gateway.Subnet()))
	}
	for _, identity := range gateway.Identity.Assigned() {
		needs = append(needs, rbac.Need{Action: rbac.AssignIdentity, Scope: identity, Role: rbac.IdentityOperator, Verb: "assign"})
	}
	// Azure does not always ask for these joins, so they count only once it has. The scopes never come from the log.
	refused := LastWrite(i.Deployment.Value).Problem
	asked := func(action string, scope arm.ID) bool {
		return scope != "" && strings.EqualFold(refused.LackedAction(), action) && strings.Contains(strings.ToLower(refused.Message), scope.Key())
	}
	for _, policy := range i.WAFPolicies(s, gateway) {
		if asked(joinPolicy, policy) {
			need := rbac.Network("use", joinPolicy, policy)
			if !policy.Is(gateway.FirewallPolicy.ID) {
				need.AskedBy = i.ingressNaming(s, policy)
			}
			needs = append(needs, need)
		}
	}
	if public, ok := gateway.Frontend(false); ok {
		if asked(rbac.JoinPublicIP, public.PublicIP.ID) {
			needs = append(needs, rbac.Network("join", rbac.JoinPublicIP, public.PublicIP.ID))
		}
		needs = append(needs, rbac.Need{Action: rbac.ReadPublicIP, Scope: public.PublicIP.ID, Role: rbac.Reader, Verb: "read"})
	}
	return needs
}

func (i *Install) ingressNaming(s *snapshot.Snapshot, policy arm.ID) string {
	for _, ingress := range s.Ingresses.Value {
		if policy.Is(arm.ID(Annotations(ingress.Annotations).Text(WAFPolicy))) && i.Claims(ingress, s.IngressClasses) {
			return "Ingress " + ingress.Key.String()
		}
	}
	return ""
}

func (i *Install) needsToCreate(s *snapshot.Snapshot) (needs []rbac.Need, unknown string) {
	for _, action := range []string{ReadGateway, WriteGateway, "Microsoft.Network/publicIPAddresses/write",
		"Microsoft.Resources/deployments/write", "Microsoft.Resources/subscriptions/resourceGroups/read"} {
		needs = append(needs, rbac.Network("create a gateway in", action, i.AppGatewayID.GroupID()))
	}
	if i.Subnet != "" {
		return append(needs, rbac.Network("join", rbac.JoinSubnet, i.Subnet)), ""
	}
	vnet := aks.VNet(s)
	if vnet.OK() {
		for _, action := range []string{"Microsoft.Network/virtualNetworks/read", "Microsoft.Network/virtualNetworks/subnets/write", rbac.JoinSubnet} {
			needs = append(needs, rbac.Network("add a subnet to", action, vnet.Value))
		}
	}
	return needs, vnet.Why()
}

// AppGateway is the read of AGIC's gateway.
func (i *Install) AppGateway(s *snapshot.Snapshot) snapshot.Read[*arm.AppGateway] {
	if i.AppGatewayID == "" {
		return snapshot.Failed[*arm.AppGateway](cmp.Or(i.Unknown, s.Cluster.Why(), fmt.Sprintf("AGIC %s names no gateway", i.Key)))
	}
	return s.AppGateways.At(i.AppGatewayID)
}

// WAFPolicies lists the policies that the gateway or AGIC's Ingresses name.
func (i *Install) WAFPolicies(s *snapshot.Snapshot, gateway *arm.AppGateway) []arm.ID {
	policies := []arm.ID{gateway.FirewallPolicy.ID}
	for _, ingress := range s.Ingresses.Value {
		if id := arm.ID(Annotations(ingress.Annotations).Text(WAFPolicy)); IsWAFPolicy(id) && i.Claims(ingress, s.IngressClasses) {
			policies = append(policies, id)
		}
	}
	return aks.Distinct(policies)
}

// IsWAFPolicy reports whether id has the form of a WAF policy's ID.
func IsWAFPolicy(id arm.ID) bool {
	return id.Valid() && id.Kind() == "applicationgatewaywebapplicationfirewallpolicies"
}
