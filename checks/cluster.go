package checks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"aksdoctor/fixes"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
)

var clusterUnavailable = &Check{Doc{
	ID: "cluster-unavailable", Hop: Cluster, Title: "The cluster is running",
	Reads: "The cluster's power and provisioning state.",
	Means: "The cluster is stopped, or its last operation failed. A failed cluster usually still serves.",
	Fix:   "Advice.",
}, func(p *Pass) {
	switch cluster, ok := p.cluster(); {
	case !ok:
	case cluster.Power.Stopped():
		p.report(Finding{Subject: onAzure(cluster.ID), Severity: Error, Summary: "Cluster " + cluster.Name + " is stopped",
			Advice: "Start it, if it was not stopped on purpose.", Snippet: fixes.AzAKS(cluster, "start"), causes: []effect{clusterStopped}})
	case cluster.State == arm.Failed:
		p.report(Finding{Subject: onAzure(cluster.ID), Severity: Warning, Summary: "The last operation on cluster " + cluster.Name + " failed",
			Evidence: []string{"its provisioningState is Failed"}, because: []effect{clusterFails},
			Advice: "See the error. Once its cause is mended, az aks update with no other option clears the state.", Snippet: fixes.AzAKS(cluster, "operation show-latest")})
	}
}}

var clusterRoleMissing = &Check{Doc{
	ID: "cluster-role-missing", Hop: Cluster, Title: "The cluster may join its subnets, route table and IPs",
	Reads: "The roles of the cluster's identity on what it uses outside the node group, and on that group.",
	Means: "The cluster's identity rewrites the shared load balancer for every Service, so one missing right leaves them all pending. With a service principal the check is unknown.",
	Fix:   "Grants the smallest role at that scope. That is disruptive where only a Service's annotation names the scope.",
}, func(p *Pass) {
	cluster, ok := p.cluster()
	if !ok {
		return
	}
	principal := cluster.Identity.ObjectID()
	if principal == "" {
		p.unknown("the cluster " + aks.ServicePrincipal)
		return
	}
	for _, needs := range byScope(aks.ClusterNeeds(p.Snapshot)) {
		if missing := p.gaps(principal, needs); len(missing.needs) > 0 {
			f := missing.finding("The cluster", clusterHolder(cluster))
			f.causes = []effect{balancerDenied}
			if needs[0].Scope.Kind() == "routetables" {
				f.causes = []effect{routesDenied}
			}
			p.report(f)
		}
	}
}}

func clusterHolder(cluster *arm.Cluster) fixes.Holder {
	holder := fixes.Holder{ObjectID: cluster.Identity.ObjectID(), Label: "cluster"}
	if len(cluster.Identity.UserAssigned) == 0 {
		holder.Reference = "azurerm_kubernetes_cluster.main.identity[0].principal_id"
	}
	return holder
}

var lifecycleRetired = &Check{Doc{
	ID: "lifecycle-retired", Hop: Cluster, Title: "Nothing on the traffic path is retired",
	Reads: "The cluster's network settings and add-ons, the gateway's tier, the public IPs' SKUs and the IngressClasses.",
	Means: "Something is retired, or has a date. This is info.",
	Fix:   "Advice, with the date and the way off it.",
}, func(p *Pass) {
	retire := func(applies bool, id arm.ID, what, date, way string) {
		if !applies {
			return
		}
		verb := "loses"
		if date <= p.TakenAt.Format(time.DateOnly) {
			verb = "lost"
		}
		p.report(Finding{Subject: onAzure(id), Detail: what, Severity: Info, Summary: fmt.Sprintf("%s %s support on %s", what, verb, date), Advice: way})
	}
	const gatewayAPI = "Move to app routing's Gateway API, or to Application Gateway for Containers."
	if c, ok := p.cluster(); ok {
		retire(c.Network.Kubenet(), c.ID, "Kubenet", "2028-03-31", "Upgrade the cluster to Azure CNI Overlay.")
		retire(c.Network.Basic(), c.ID, "The Basic load balancer", "2025-09-30", "Upgrade the cluster to the Standard load balancer.")
		retire(c.PodIdentity.Enabled, c.ID, "AAD pod identity", "2025-09-30", "Move to workload identity.")
		retire(c.Addons.HTTPRouting.Enabled, c.ID, "HTTP application routing", "2025-03-03", gatewayAPI)
		retire(routes(c) && len(p.Nginx.Value) > 0, c.ID, "App routing's NGINX", "2026-11-30", gatewayAPI)
		retire(slices.ContainsFunc(p.IngressClasses.Value, func(class snapshot.IngressClass) bool { return class.Controller == "k8s.io/ingress-nginx" }),
			c.ID, "Upstream ingress-nginx", "2026-03-31", gatewayAPI)
	}
	for _, site := range p.all {
		gateway := site.Gateway.Value
		retire(gateway != nil && !gateway.V2() && !strings.EqualFold(gateway.SKU.Tier, "Basic"), site.GatewayID, "Application Gateway v1", "2026-04-28", "Migrate to v2.")
	}
	for _, ip := range p.IPLists.At(p.NodeGroup).Value {
		retire(ip.Basic(), ip.ID, "Basic public IP "+ip.ID.Name(), "2025-09-30", "Upgrade it to Standard, which keeps a static address.")
	}
}}
