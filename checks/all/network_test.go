package all_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/rbac"
)

const nsgBlocks = "network-nsg-blocks"

var (
	management = demo.Rule("management", 100, "Allow", "GatewayManager", "65200-65535")
	firewall   = arm.Route{Prefix: "0.0.0.0/0", NextHop: "VirtualAppliance", Address: "10.41.0.4"}
)

// unmanaged has backend health answer as it does when the management ports are blocked.
func unmanaged(w world) {
	w.ProbeLog = func(string) string {
		return "The backend health status could not be retrieved. This happens when an NSG/UDR/Firewall is blocking ports 65200-65535."
	}
}

func rules(subnet string, all ...arm.Part[arm.SecurityRule]) func(world) {
	return func(w world) { w.AddRules(subnet, all...) }
}

// edgeNetwork moves the gateway to a virtual network of its own.
func edgeNetwork(peered bool) func(world) {
	return func(w world) {
		edge := &arm.VNet{Resource: arm.Resource{ID: demo.NetworkGroup.Provider("Microsoft.Network/virtualNetworks/vnet-edge"), Name: "vnet-edge"}}
		edge.Space.Prefixes = list("10.60.0.0/16")
		edge.Subnets = []arm.Subnet{{Resource: arm.Resource{ID: edge.ID.Child("subnets", "edge"), Name: "edge"}, SubnetProperties: arm.SubnetProperties{Prefix: "10.60.0.0/24"}}}
		if peered {
			edge.Peerings = []arm.Part[arm.Peering]{{Name: "in", Props: arm.Peering{Remote: arm.Ref{ID: w.VNet.ID}, State: "Connected"}}}
			w.VNet.Peerings = []arm.Part[arm.Peering]{{Name: "out", Props: arm.Peering{Remote: arm.Ref{ID: edge.ID}, State: "Connected"}}}
		}
		w.Put(edge.ID, edge)
		w.Grant(demo.AGICIdentity, rbac.NetworkContributor, edge.ID)
		w.AppGateway.IPConfigurations[0].Props.Subnet.ID = edge.Subnets[0].ID
	}
}

func policy(from ...networkingv1.NetworkPolicyPeer) func(world) {
	return func(w world) {
		w.Cluster.Network.Policy = "calico"
		w.Add(&networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "blog", Name: "same-namespace"},
			Spec: networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{{From: append(from, networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{}})}}}})
	}
}

func mqtt(address string) func(world) {
	return func(w world) { w.AddBalanced("iot", "mqtt", address, 8883) }
}

func mqttService(w world) *corev1.Service { return demo.Get[*corev1.Service](w, "iot", "mqtt") }

func byPrefix(prefix string) func(world) {
	return func(w world) {
		w.AppGateway = nil
		delete(w.Settings(), "APPGW_SUBNET_ID")
		w.Settings()["APPGW_SUBNET_PREFIX"] = prefix
		w.Grant(demo.AGICIdentity, rbac.NetworkContributor, w.VNet.ID)
	}
}

var networkFixtures = []fixture{
	{check: nsgBlocks, name: "listener", fix: fixes.Disruptive, fault: rules("gateway", management, demo.Rule("web", 110, "Allow", "Internet", "80")), mentions: list("nsg-gateway", "port 443", "DenyAllInBound"),
		lookAlike: rules("gateway", management, demo.Rule("office", 110, "Allow", "198.51.100.0/24", "80-443"))},
	{check: nsgBlocks, name: "management", fix: fixes.Disruptive, both: rules("gateway", demo.Rule("web", 110, "Allow", "Internet", "80-443")), mentions: list("65200-65535", "GatewayManager"),
		fault:     unmanaged,
		lookAlike: func(w world) { w.AppGateway.Tags.NetworkControl = "True" }},
	{check: nsgBlocks, name: "backends", fix: fixes.Disruptive, both: rules("nodes", demo.Rule("deny-lateral", 200, "Deny", "VirtualNetwork", "*")), fault: cutOff(nothing),
		symptoms: list(unhealthy), mentions: list("deny-lateral", "--priority 199"), lookAlike: nothing}, // backend health refutes it
	{check: nsgBlocks, name: "LoadBalancer Service", fix: fixes.Disruptive, both: mqtt("203.0.113.40"), fault: rules("nodes"), mentions: list("iot/mqtt", "8883"),
		lookAlike: rules("nodes", demo.Rule("mqtt", 300, "Allow", "Internet", "8883"))},

	{check: "network-route-invalid", name: "gateway", fault: func(w world) { w.AddRoutes("gateway", firewall); unmanaged(w) }, mentions: list("10.41.0.4"),
		lookAlike: func(w world) { w.AddRoutes("nodes", firewall) }},
	{check: "network-route-invalid", name: "public Service", both: func(w world) { mqtt("203.0.113.40")(w); w.AddRoutes("nodes", firewall) }, fault: nothing, mentions: list("iot/mqtt"),
		lookAlike: func(w world) { mqttService(w).Annotations[aks.InternalBalancer] = "true" }},

	{check: "network-pod-routes-missing", name: "no table", both: world.UseKubenet, fault: cutOff(func(w world) { w.Subnet("gateway").RouteTable.ID = "" }),
		symptoms: list(unhealthy), mentions: list("rt-nodes"), fix: fixes.Disruptive,
		lookAlike: func(w world) {
			w.AddRoutes("gateway", arm.Route{Prefix: "10.244.0.0/16", NextHop: "VirtualAppliance", Address: "10.40.0.4"})
		}},

	{check: "network-peering-missing", name: "not peered", fault: cutOff(edgeNetwork(false)), symptoms: list(unhealthy), mentions: list("vnet-edge", "peering create"), lookAlike: edgeNetwork(true)},
	{check: "network-peering-missing", name: "no hub", both: edgeNetwork(false), fault: cutOff(nothing), symptoms: list(unhealthy), lookAlike: nothing}, // healthy backends show a hub

	{check: "network-subnet-invalid", name: "overlay", both: func(w world) { w.Subnet("gateway").Prefix = "10.42.0.0/22" }, symptoms: list(unhealthy), mentions: list("/24 or smaller"),
		fault: cutOff(func(w world) { w.Cluster.Network.PluginMode = "overlay" }), lookAlike: nothing},
	{check: "network-subnet-invalid", name: "too small", both: func(w world) { w.Subnet("gateway").Prefix = "10.42.0.0/28" }, severity: checks.Warning, mentions: list("25 addresses"),
		fault: func(w world) { w.AppGateway.Autoscale.Max = 20 }, lookAlike: func(w world) { w.AppGateway.Autoscale.Max = 10 }},
	{check: "network-subnet-invalid", name: "range is taken", fault: byPrefix("10.40.8.0/24"), symptoms: list("gateway-missing"), mentions: list("overlaps subnet nodes"),
		lookAlike: func(w world) { byPrefix("10.43.0.0/24")(w); w.Pace = time.Minute; w.StartAGIC() }},

	{check: "network-policy-blocks", name: "same namespace only", fault: func(w world) { policy()(w); w.FailProbes("blog", "blog", demo.NoConnection) },
		symptoms: list(unhealthy), mentions: list("same-namespace", "cidr: 10.42.0.0/24"),
		lookAlike: policy(networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: "10.42.0.0/24"}})},
}
