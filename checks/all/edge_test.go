package all_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/snapshot"
)

func routingType(kind arm.ControllerType) func(world) {
	return func(w world) { w.Cluster.Ingress.AppRouting.Nginx.Default = kind; w.Reconcile() }
}

func zone(kind string) func(world) {
	return func(w world) {
		w.EnableRouting()
		w.Cluster.Ingress.AppRouting.Zones = []arm.ID{demo.NetworkGroup.Provider("Microsoft.Network/" + kind + "/corp.example.com")}
	}
}

func ownIP(w world) *arm.PublicIP {
	ip := w.AddIP(demo.NetworkGroup, "pip-egress", "203.0.113.50")
	w.UseOutboundIP(ip)
	w.Grant(demo.ClusterIdentity, rbac.NetworkContributor, ip.ID)
	return ip
}

func ports(perNode, most int) func(world) {
	return func(w world) {
		w.Cluster.Network.LoadBalancer.Ports, w.Cluster.Pools[1].AutoScaling, w.Cluster.Pools[1].MaxCount = perNode, true, most
		w.Reconcile()
	}
}

func snat(failed float64) func(world) {
	return func(w world) {
		w.Metrics = []arm.Metric{{Name: arm.Word{Value: "SnatConnectionCount"}, Series: []arm.Series{
			{Dimensions: []arm.Word{{Value: "successful"}}, Points: []arm.Point{{Total: 9000}}}, {Dimensions: []arm.Word{{Value: "failed"}}, Points: []arm.Point{{Total: failed}}}}}}
	}
}

func wantsIP(group arm.ID, sku, address string) func(world) {
	return func(w world) {
		w.AddIP(group, "pip-mqtt", "203.0.113.41").SKU.Name = sku
		w.AddBalanced("iot", "mqtt", address, 8883).Annotations[aks.IPName] = "pip-mqtt"
	}
}

func communityNginx(w world) *corev1.Service {
	behindNginx(w)
	s := serviceAt(w, demo.NginxService)
	s.Spec.Ports[0].AppProtocol = new("http")
	return s
}

var edgeFixtures = []fixture{
	{check: "approuting-default-public", name: "private cluster", both: func(w world) { routedWiki(w); w.Cluster.APIServer.Private = true }, fault: nothing, severity: checks.Warning,
		mentions: list("203.0.113.18", "wiki.corp.example.com", "default_nginx_controller", "azapi_update_resource", "authorized ranges"), fix: fixes.Disruptive, lookAlike: routingType(arm.Internal)},
	{check: "approuting-default-public", name: "exposure", intent: snapshot.Intent{Private: true}, both: world.EnableRouting, fault: routingType(arm.External),
		severity: checks.Warning, fix: fixes.Disruptive, lookAlike: routingType(arm.Internal)},
	{check: "approuting-default-public", name: "left by None", both: world.EnableRouting, fault: routingType(arm.None), severity: checks.Warning,
		mentions: list("None", "kubectl delete nginxingresscontroller default"), fix: fixes.Disruptive, lookAlike: nothing},
	{check: "approuting-controller-unavailable", name: "collision", both: func(w world) { routedWiki(w) }, mentions: list("IngressClassCollision", "wiki.corp.example.com"),
		fault: func(w world) { w.SetRoutingCondition(metav1.ConditionFalse, "IngressClassCollision") }, lookAlike: nothing},
	{check: "approuting-role-missing", name: "private zone", both: zone("privateDnsZones"), fault: nothing, severity: checks.Warning, mentions: list(demo.RoutingIdentity), fix: fixes.Safe,
		lookAlike: func(w world) { w.Grant(demo.RoutingIdentity, rbac.PrivateDNSContributor, demo.NetworkGroup) }},
	{check: "approuting-role-missing", name: "public zone", both: zone("dnsZones"), fault: nothing, severity: checks.Warning, mentions: list("publishes"), fix: fixes.Disruptive,
		lookAlike: func(w world) { w.Grant(demo.RoutingIdentity, rbac.DNSContributor, demo.NetworkGroup) }},

	{check: "approuting-role-missing", name: "one secret", both: fromVault("keyvault-wiki"), lookAlike: nothing, severity: checks.Warning, fix: fixes.Disruptive,
		fault:    func(w world) { w.Revoke(demo.RoutingIdentity, vault.ID) },
		mentions: list("Only Ingress wiki/wiki asks", "--scope "+string(vault.ID)+"/secrets/wiki", "--only approuting-role-missing")},
	{check: "cluster-role-missing", name: "a group that a Service names", severity: checks.Warning, fix: fixes.Disruptive, fault: nothing,
		both: func(w world) {
			wantsIP(demo.Group, "Standard", "203.0.113.41")(w)
			mqttService(w).Annotations[aks.IPGroup] = demo.Group.Name()
			w.Grant(demo.ClusterIdentity, rbac.Reader, demo.Group)
		},
		mentions: list("Only Service iot/mqtt asks", "Grant Network Contributor on public IP pip-mqtt", "--only cluster-role-missing"),
		lookAlike: func(w world) {
			w.Grant(demo.ClusterIdentity, rbac.NetworkContributor, demo.Group.Provider("Microsoft.Network/publicIPAddresses/pip-mqtt"))
		}},
	{check: "outbound-ip-unattached", name: "wanted", intent: snapshot.Intent{OutboundIP: "203.0.113.50"}, severity: checks.Warning, fix: fixes.Disruptive,
		fault: func(w world) {
			w.AddIP(demo.NetworkGroup, "pip-egress", "203.0.113.50")
			w.Cluster.APIServer.AuthorizedRanges = list("198.51.100.0/24")
		},
		mentions: list("203.0.113.7", "203.0.113.50", "authorized ranges", "cannot come back", "outbound_ip_address_ids"), lookAlike: func(w world) { ownIP(w) }},
	{check: "outbound-ip-unattached", name: "idle", fault: func(w world) { w.AddIP(demo.NodeGroup, "pip-reserved", "203.0.113.51") }, severity: checks.Info,
		mentions: list("--outbound-ip pip-reserved"), fix: fixes.Disruptive, lookAlike: wantsIP(demo.NodeGroup, "Standard", "203.0.113.41")},
	{check: "outbound-ip-in-node-group", name: "own IP", fault: func(w world) { w.UseOutboundIP(w.AddIP(demo.NodeGroup, "pip-egress", "203.0.113.50")) },
		severity: checks.Info, mentions: list("azurerm_public_ip"), lookAlike: func(w world) { ownIP(w) }},
	{check: "outbound-ip-invalid", name: "deleted", symptoms: list("cluster-unavailable"), mentions: list("pip-egress does not exist"), lookAlike: func(w world) { ownIP(w) },
		fault: func(w world) { w.Delete(ownIP(w).ID); w.Cluster.State = arm.Failed }},
	{check: "outbound-ip-invalid", name: "wanted, in another region", intent: snapshot.Intent{OutboundIP: "pip-egress"}, severity: checks.Warning, symptoms: list("outbound-ip-unattached"),
		fault: func(w world) { w.AddIP(demo.NetworkGroup, "pip-egress", "203.0.113.50").Location = "eastus" }, lookAlike: func(w world) { ownIP(w).Location = "West Europe" }},
	{check: "outbound-ports-short", name: "at full scale", fault: ports(4000, 20), severity: checks.Warning, mentions: list("4000 ports × (21 nodes + 3 surge) = 96000"), lookAlike: ports(4000, 12)},
	{check: "outbound-ports-short", name: "only behind the load balancer", both: ports(4000, 20), fault: nothing, severity: checks.Warning,
		lookAlike: func(w world) { w.Cluster.Network.OutboundType = "managedNATGatewayV2" }},
	{check: "outbound-snat-exhausted", name: "failed connections", fault: snat(1000), mentions: list("1000 of 10000"), lookAlike: snat(0)},
	{check: "outbound-rule-drift", name: "ports", fault: func(w world) { w.Balancer.OutboundRules[0].Props.Ports = 8000 }, severity: checks.Warning,
		mentions: list("--load-balancer-outbound-ports 8000"), lookAlike: func(w world) { w.Balancer.OutboundRules[0].Props.Ports, w.Cluster.State = 8000, arm.Updating }},

	{check: "cluster-role-missing", name: "outbound IP", symptoms: list("service-pending"), mentions: list(demo.ClusterIdentity, "pip-egress"), fix: fixes.Safe,
		fault: func(w world) { w.Revoke(demo.ClusterIdentity, ownIP(w).ID); mqtt("")(w) }, lookAlike: func(w world) { ownIP(w); mqtt("203.0.113.40")(w) }},
	{check: "cluster-role-missing", name: "user-assigned identity", severity: checks.Warning, mentions: list("own-principal", "subnet nodes"), fix: fixes.Safe,
		both: func(w world) {
			w.Cluster.Identity = arm.Identities{UserAssigned: map[arm.ID]arm.Principal{gatewayIdentity: {PrincipalID: "own-principal"}}}
			w.Grant("own-principal", rbac.Contributor, demo.NodeGroup)
		},
		fault: nothing, lookAlike: func(w world) { w.Grant("own-principal", rbac.NetworkContributor, w.VNet.ID) }},
	{check: "cluster-unavailable", name: "stopped with its gateway", symptoms: list("gateway-stopped"), mentions: list("az aks start"),
		fault: func(w world) { w.Cluster.Power.Code, w.AppGateway.Operational = "Stopped", "Stopped" }, lookAlike: func(w world) { w.Cluster.State = "Upgrading" }},

	{check: "service-pending", name: "quota", both: mqtt(""), mentions: list("Raise the quota"),
		fault: func(w world) {
			w.Warn(mqttService(w), "SyncLoadBalancerFailed", "Error syncing load balancer: PublicIPCountLimitReached")
		},
		lookAlike: func(w world) { mqttService(w).CreationTimestamp = demo.Ago(time.Minute) }},
	{check: "service-ip-unusable", name: "another group", fault: wantsIP(demo.Group, "Standard", ""), symptoms: list("service-pending"), mentions: list(aks.IPGroup, "rg-shop"),
		fix: fixes.Disruptive, lookAlike: wantsIP(demo.NodeGroup, "Standard", "203.0.113.41")},
	{check: "service-ip-unusable", name: "Basic", fault: wantsIP(demo.NodeGroup, "Basic", ""), symptoms: list("service-pending"), mentions: list("Basic"),
		lookAlike: wantsIP(demo.NodeGroup, "Standard", "203.0.113.41")},
	{check: "service-probe-failing", name: "no path", fault: func(w world) { communityNginx(w) }, mentions: list(aks.ProbePath), fix: fixes.Disruptive,
		lookAlike: func(w world) { communityNginx(w).Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal }},

	{check: "lifecycle-retired", name: "kubenet", fault: world.UseKubenet, severity: checks.Info, mentions: list("2028-03-31", "Overlay"), lookAlike: nothing},
}
