package gatewayapi

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"aksdoctor/internal/kube"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
)

// Reference is a route's reference to a Service, or a listener's to a Secret.
type Reference struct {
	From traffic.Source
	To   kube.Ref
	// Hosts are those whose requests need it.
	Hosts []string
	// Door and Port are set for a listener's reference.
	Door *traffic.Door
	Port int32
}

// permits reports whether a reference is allowed, and records it if not. Grants that were not read deny nothing.
func (a *Analysis) permits(ref Reference) bool {
	grants := a.kube.GatewayAPI.Grants
	isFrom := func(from gatewayv1.ReferenceGrantFrom) bool {
		return from.Group == gatewayv1.GroupName && string(from.Kind) == ref.From.Kind.Name && string(from.Namespace) == ref.From.Namespace
	}
	isTo := func(to gatewayv1.ReferenceGrantTo) bool {
		return to.Group == "" && string(to.Kind) == ref.To.Kind.Name && cmp.Or(string(ptr.Deref(to.Name, "")), ref.To.Name) == ref.To.Name
	}
	covers := func(grant snapshot.ReferenceGrant) bool {
		return grant.Namespace == ref.To.Namespace && slices.ContainsFunc(grant.Spec.From, isFrom) && slices.ContainsFunc(grant.Spec.To, isTo)
	}
	if ref.From.Namespace == ref.To.Namespace || grants.Unknown() || slices.ContainsFunc(grants.Value, covers) {
		return true
	}
	a.Ungranted = append(a.Ungranted, ref)
	return false
}
