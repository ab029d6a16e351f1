// Package all lists the checks, and runs them.
package all

import (
	"slices"

	"aksdoctor/checks"
	"aksdoctor/checks/appgw"
	"aksdoctor/checks/backend"
	"aksdoctor/checks/cluster"
	"aksdoctor/checks/containers"
	"aksdoctor/checks/controller"
	"aksdoctor/checks/dns"
	"aksdoctor/checks/gateway"
	"aksdoctor/checks/outbound"
	"aksdoctor/checks/reach"
	"aksdoctor/checks/route"
	"aksdoctor/checks/service"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic/providers"
)

// Checks is every check. Where two findings could explain a third, the earlier check's does.
var Checks = []*checks.Check{
	cluster.Unavailable,
	cluster.APIUnreachable,
	cluster.CredentialInvalid,
	outbound.FirewallBlocks,
	outbound.IPUnauthorized,
	dns.Unavailable,
	dns.ZoneUnlinked,
	dns.RecordMissing,
	reach.SubnetFull,
	controller.AGICConflict,
	controller.AGICIdentityBroken,
	controller.AGICRoleMissing,
	appgw.SKUUnsupported,
	appgw.Stopped,
	reach.SubnetInvalid,
	controller.AGICPodUnschedulable,
	controller.AGICPodFailing,
	controller.Unavailable,
	containers.IdentityBroken,
	containers.RoleMissing,
	route.ProtocolClash,
	route.PathInvalid,
	route.ReferenceMissing,
	route.AnnotationInvalid,
	route.Conflict,
	appgw.Limit,
	appgw.KeyVaultAccess,
	reach.PeeringMissing,
	reach.PodRoutesMissing,
	reach.RouteInvalid,
	reach.NSGBlocks,
	reach.PolicyBlocks,
	appgw.Failed,
	controller.AGICSyncFailing,
	controller.AGICTargetProhibited,
	appgw.Missing,
	appgw.ConfigOverwritten,
	appgw.RolloutUnsafe,
	appgw.PoolStale,
	appgw.ForeignConfig,
	route.ClassUnclaimed,
	containers.BindingInvalid,
	gateway.Invalid,
	gateway.RouteUnattached,
	gateway.GrantMissing,
	route.SnippetRejected,
	route.Unread,
	backend.ServiceMissing,
	backend.PortMismatch,
	backend.NoEndpoints,
	route.TLSInvalid,
	appgw.BackendUnhealthy,
	controller.AppRoutingDefaultPublic,
	controller.AppRoutingControllerUnavailable,
	controller.AppRoutingRoleMissing,
	outbound.IPInvalid,
	outbound.IPUnattached,
	outbound.IPInNodeGroup,
	outbound.PortsShort,
	outbound.SNATExhausted,
	outbound.RuleDrift,
	service.IPUnusable,
	cluster.RoleMissing,
	service.Pending,
	service.ProbeFailing,
	service.AllowListOpen,
	gateway.Rejected, gateway.RedirectLoop,
	cluster.LifecycleRetired,
}

// Run makes every check, and guards the fixes.
func Run(s *snapshot.Snapshot) *checks.Result {
	result := checks.Run(s, providers.Build(s), Checks)
	appgw.Guard(result)
	return result
}

// planned is the checks that manifests can turn, and that do not rest on a controller having acted on them.
var planned = []*checks.Check{
	controller.Unavailable, controller.AGICTargetProhibited, containers.BindingInvalid, appgw.Limit,
	route.ProtocolClash, route.PathInvalid, route.ReferenceMissing, route.AnnotationInvalid, route.Conflict,
	route.ClassUnclaimed, route.SnippetRejected, route.TLSInvalid,
	reach.RouteInvalid, reach.NSGBlocks, reach.PolicyBlocks,
	gateway.Invalid, gateway.RouteUnattached, gateway.GrantMissing, gateway.RedirectLoop,
	backend.ServiceMissing, backend.PortMismatch, backend.NoEndpoints,
	service.IPUnusable, service.ProbeFailing, cluster.RoleMissing,
}

// RunPlanned makes the checks that can judge a cluster which has manifests laid over it.
func RunPlanned(s *snapshot.Snapshot, changesDNS bool) *checks.Result {
	applies := func(check *checks.Check) bool {
		return slices.Contains(planned, check) || check == dns.Unavailable && changesDNS
	}
	return checks.Run(s, providers.Build(s), lists.Where(Checks, applies))
}
