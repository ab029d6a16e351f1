package demo

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/snapshot"
)

// react is what the cluster's controllers do when an object is changed or deleted.
func (w *World) react(object Object) {
	switch object := object.(type) {
	case *corev1.Pod, *appsv1.Deployment:
		w.newAGICPod()
		w.after(1, w.StartAGIC)
	case *networkingv1.Ingress:
		w.after(1, w.Sync)
	case *corev1.Service:
		w.after(1, w.balance)
	case *Custom:
		if object.Kind != kube.NginxControllers.Name {
			w.answer(object)
			return
		}
		w.after(1, func() {
			delete(w.objects[kube.Services.Name], snapshot.Key{Namespace: aks.RoutingNamespace, Name: "nginx"})
		})
	}
}

// Reconcile brings egress and app routing in step with the cluster resource, as AKS does at the end of an update.
func (w *World) Reconcile() {
	w.Cluster.State = arm.Succeeded
	profile := &w.Cluster.Network.LoadBalancer
	for _, old := range profile.Effective {
		if ip := w.IP(old.ID); ip != nil && ip.Tags.AKSManagedType != "" {
			w.Delete(old.ID)
		} else if ip != nil {
			ip.Attachment = arm.Ref{}
		}
	}
	profile.Effective = profile.Own.IPs
	if len(profile.Effective) == 0 {
		managed := w.AddIP(NodeGroup, "managed-outbound", "203.0.113.7")
		managed.Tags.AKSManagedType, profile.Effective = aks.ManagedOutbound, []arm.Ref{{ID: managed.ID}}
	}
	rule := arm.OutboundRule{Ports: profile.Ports, IdleMinutes: 30}
	w.Balancer.Frontends = nil
	for _, ref := range profile.Effective {
		frontend := arm.Ref{ID: w.Balancer.ID.Child("frontendIPConfigurations", ref.ID.Name())}
		w.IP(ref.ID).Attachment, rule.Frontends = frontend, append(rule.Frontends, frontend)
		w.Balancer.Frontends = append(w.Balancer.Frontends, arm.Part[arm.Frontend]{Name: ref.ID.Name(), Props: arm.Frontend{PublicIP: ref}})
	}
	w.Balancer.OutboundRules = []arm.Part[arm.OutboundRule]{{Name: "aksOutboundRule", Props: rule}}
	if service := Get[*corev1.Service](w, aks.RoutingNamespace, "nginx"); service != nil {
		switch w.Cluster.Ingress.AppRouting.Type() {
		case arm.Internal:
			service.Annotations[aks.InternalBalancer], service.Status.LoadBalancer.Ingress[0].IP = "true", "10.40.3.250"
		case arm.External:
			service.Annotations[aks.InternalBalancer], service.Status.LoadBalancer.Ingress[0].IP = "false", "203.0.113.18"
		default:
		}
	}
}

// balance gives pending Services their addresses, as the cloud provider does once it may.
func (w *World) balance() {
	for _, id := range w.Cluster.Network.LoadBalancer.Owned() {
		if !w.allows(ClusterIdentity, rbac.JoinPublicIP, id) {
			return
		}
	}
	for _, service := range All[*corev1.Service](w) {
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
			continue
		}
		switch requested := aks.RequestedIPOf(snapshot.NewService(service), NodeGroup); {
		case requested.Name == "":
			service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "203.0.113.40"}}
		case w.IP(requested.NamedIP()) != nil && w.allows(ClusterIdentity, rbac.JoinPublicIP, requested.NamedIP()):
			service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: w.IP(requested.NamedIP()).Address}}
		}
	}
}

// AddPool adds a Linux pool with one node.
func (w *World) AddPool(name, mode string, taints ...corev1.Taint) {
	pool := arm.Pool{Name: name, Count: 1, VMSize: "Standard_D4s_v5", Mode: mode, OS: "Linux", Subnet: w.Subnet("nodes").ID, State: arm.Succeeded}
	for _, taint := range taints {
		pool.Taints = append(pool.Taints, taint.ToString())
	}
	w.Cluster.Pools = append(w.Cluster.Pools, pool)
	w.Add(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "aks-" + name + "-vmss000000",
			Labels: map[string]string{"kubernetes.azure.com/agentpool": name, "kubernetes.azure.com/mode": strings.ToLower(mode), corev1.LabelOSStable: "linux"}},
		Spec:   corev1.NodeSpec{Taints: taints, ProviderID: "azure://" + string(NodeGroup.Provider("Microsoft.Compute/virtualMachineScaleSets/aks-"+name+"-vmss/virtualMachines/0"))},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}})
}

// RemovePool removes a pool and its node.
func (w *World) RemovePool(name string) {
	w.Cluster.Pools = slices.DeleteFunc(w.Cluster.Pools, func(p arm.Pool) bool { return p.Name == name })
	w.Remove(Get[*corev1.Node](w, "", "aks-"+name+"-vmss000000"))
}

// EnableRouting turns on app routing, with its default controller public.
func (w *World) EnableRouting() {
	w.Cluster.Ingress.AppRouting = arm.AppRouting{Enabled: true, Identity: arm.AddonIdentity{ObjectID: RoutingIdentity}}
	w.addNginx(snapshot.Key{Namespace: aks.RoutingNamespace, Name: "nginx"}, "203.0.113.18", "nginx-ingress-controller:v1.13.7")
	w.Add(&networkingv1.IngressClass{ObjectMeta: meta("", aks.RoutingClass), Spec: networkingv1.IngressClassSpec{Controller: aks.RoutingClass + "/nginx"}})
	w.SetRoutingCondition(metav1.ConditionTrue, "Available")
}

// SetRoutingCondition sets whether app routing's default controller is available.
func (w *World) SetRoutingCondition(status metav1.ConditionStatus, reason string) {
	w.Add(&Custom{Kind: kube.NginxControllers.Name, ObjectMeta: meta("", aks.DefaultController), Spec: encode(map[string]string{"ingressClassName": aks.RoutingClass}),
		Status: encode(map[string][]metav1.Condition{"conditions": {{Type: "Available", Status: status, Reason: reason, LastTransitionTime: Ago(time.Hour)}}})})
}

// UseKubenet moves the cluster to kubenet, with its route table on both subnets.
func (w *World) UseKubenet() {
	w.Cluster.Network.Plugin, w.Cluster.Network.PodCIDR = "kubenet", "10.244.0.0/16"
	var routes []arm.Route
	for i, node := range All[*corev1.Node](w) {
		node.Spec.PodCIDR = fmt.Sprintf("10.244.%d.0/24", i)
		routes = append(routes, arm.Route{Prefix: node.Spec.PodCIDR, NextHop: "VirtualAppliance", Address: fmt.Sprint("10.40.0.", i+4)})
	}
	w.Subnet("gateway").RouteTable.ID = w.AddRoutes("nodes", routes...)
	for _, ingress := range All[*networkingv1.Ingress](w) {
		w.AddBackend(ingress.Namespace, ingress.Name, 2)
	}
	w.Sync()
}

// AddRoutes attaches a new route table to a subnet.
func (w *World) AddRoutes(subnet string, routes ...arm.Route) arm.ID {
	table := &arm.RouteTable{Resource: named(NetworkGroup.Provider("Microsoft.Network/routeTables/rt-" + subnet))}
	table.Properties.Routes = []arm.Part[arm.Route]{}
	for i, route := range routes {
		table.Properties.Routes = append(table.Properties.Routes, arm.Part[arm.Route]{Name: fmt.Sprint("route-", i), Props: route})
	}
	w.Put(table.ID, table)
	w.Grant(ClusterIdentity, rbac.NetworkContributor, table.ID)
	w.Subnet(subnet).RouteTable.ID = table.ID
	return table.ID
}

// AddRules attaches a new security group to a subnet.
func (w *World) AddRules(subnet string, rules ...arm.Part[arm.SecurityRule]) {
	group := &arm.SecurityGroup{Resource: named(NetworkGroup.Provider("Microsoft.Network/networkSecurityGroups/nsg-" + subnet))}
	group.Properties.Rules = append([]arm.Part[arm.SecurityRule]{}, rules...)
	w.Put(group.ID, group)
	w.Subnet(subnet).SecurityGroup.ID = group.ID
}

// Rule is an inbound TCP rule.
func Rule(name string, priority int, access, source, ports string) arm.Part[arm.SecurityRule] {
	return arm.Part[arm.SecurityRule]{Name: name, Props: arm.SecurityRule{Priority: priority, Access: access, Direction: "Inbound", Protocol: "Tcp",
		Source: source, SourcePort: "*", Destination: "*", Port: ports}}
}

// AddIP adds a static Standard public IP.
func (w *World) AddIP(group arm.ID, name, address string) *arm.PublicIP {
	ip := &arm.PublicIP{Resource: named(group.Provider("Microsoft.Network/publicIPAddresses/" + name)), SKU: arm.SKU{Name: "Standard"},
		PublicIPProperties: arm.PublicIPProperties{State: arm.Succeeded, Address: address, Allocation: "Static"}}
	w.Put(ip.ID, ip)
	return ip
}

// UseOutboundIP makes an IP the cluster's only outbound one.
func (w *World) UseOutboundIP(ip *arm.PublicIP) {
	w.Cluster.Network.LoadBalancer.Managed.Count, w.Cluster.Network.LoadBalancer.Own.IPs = 0, []arm.Ref{{ID: ip.ID}}
	w.Reconcile()
}
