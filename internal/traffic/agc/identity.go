package agc

import (
	"cmp"
	"strings"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/snapshot"
)

// Controller is the cluster's ALB controller.
func Controller(s *snapshot.Snapshot) snapshot.Read[*snapshot.ControlPlane] {
	if s.ControlPlanes.Unknown() {
		return snapshot.Without[*snapshot.ControlPlane](s.ControlPlanes)
	}
	if c, ok := lists.First(s.ControlPlanes.Value, func(c *snapshot.ControlPlane) bool { return c.Product == snapshot.ALBController }); ok {
		return snapshot.Found(c)
	}
	return snapshot.Missing[*snapshot.ControlPlane]()
}

// Identity finds the identity that the controller signs in as. It is absent where there is no controller.
func (b *Binding) Identity(s *snapshot.Snapshot) snapshot.Read[arm.Identity] {
	controller := Controller(s)
	if !controller.OK() {
		return snapshot.Without[arm.Identity](controller)
	}
	clientID := controller.Value.ClientID
	if clientID.Value == "" {
		return snapshot.Failed[arm.Identity](cmp.Or(clientID.Why(), "the ALB controller's service account names no client ID"))
	}
	reason := "no managed identity that you may read has the ALB controller's client ID " + clientID.Value
	for _, home := range aks.Subscriptions(s.NodeGroup, b.ID) {
		identities := s.Identities.At(home)
		if identity, ok := lists.First(identities.Value, func(i arm.Identity) bool { return strings.EqualFold(i.ClientID, clientID.Value) }); ok {
			return snapshot.Found(identity)
		}
		reason = cmp.Or(identities.Why(), reason)
	}
	return snapshot.Failed[arm.Identity](reason)
}

// Needs lists what the controller must be allowed for a door. An object in the cluster names each scope.
func (b *Binding) Needs(s *snapshot.Snapshot) []rbac.Need {
	var needs []rbac.Need
	add := func(need rbac.Need, askedBy string) {
		if need.AskedBy = askedBy; need.Scope.Valid() {
			needs = append(needs, need)
		}
	}
	configure := rbac.Need{Action: rbac.WriteRouting, Scope: b.ID, Role: rbac.ContainersManager, Verb: "configure"}
	if b.Managed.Name != "" { // it makes the resource in the node group
		configure.Scope = s.NodeGroup
	}
	add(configure, b.Source.String())
	add(rbac.Network("join", rbac.JoinSubnet, b.Door.Subnet), b.Source.String())
	for _, policy := range s.Containers.Firewalls.Value {
		const join = "Microsoft.Network/applicationGatewayWebApplicationFirewallPolicies/join/action"
		add(rbac.Network("join", join, policy.Spec.Firewall.ID), kube.ALBFirewalls.Named(policy.Namespace, policy.Name).String())
	}
	return needs
}
