package terraform

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

// cluster is an AKS cluster in any of its spellings: azurerm 2.x to 5.x, or an azapi body.
type cluster struct {
	*resource
	addon                           truth
	addonBy                         *resource // the cluster, or an update of it
	addonPath                       string
	gatewayID, subnetID, subnetCIDR value
	routing, private                truth
	controller                      value
	outbound                        []value
	nodeGroupName                   value
	pools                           []pool
}

type pool struct {
	name    string
	exists  truth
	windows truth
	taints  value
	subnet  value
}

func newCluster(r *resource, v value) cluster {
	if r.kind != clusterType {
		return azapiCluster(r, bodyOf(v).get("properties"))
	}
	c := cluster{resource: r, addonBy: r, addonPath: "ingress_application_gateway"}
	c.addon = v.get(c.addonPath).set()
	if c.addon == no && v.get("addon_profile").set() != no {
		c.addonPath = "addon_profile." + c.addonPath
		c.addon = v.get(c.addonPath + ".enabled").on()
	}
	addon, balancer, system := v.get(c.addonPath), v.get("network_profile.load_balancer_profile"), v.get("default_node_pool")
	c.gatewayID, c.subnetID, c.subnetCIDR = addon.get("gateway_id"), addon.get("subnet_id"), addon.get("subnet_cidr")
	c.routing, c.controller = v.get("web_app_routing").set(), v.get("web_app_routing.default_nginx_controller").literal()
	c.private, c.nodeGroupName = max(v.get("private_cluster_enabled").on(), v.get("private_link_enabled").on()), v.get("node_resource_group")
	c.outbound = slices.Concat(balancer.get("outbound_ip_address_ids").items(), balancer.get("outbound_ip_prefix_ids").items())
	taints := map[truth]value{no: system.get("node_taints"), maybe: unknown, yes: {cty.StringVal("CriticalAddonsOnly=true:NoSchedule")}}
	c.pools = []pool{{system.get("name").text(), yes, no, taints[system.get("only_critical_addons_enabled").on()], system.get("vnet_subnet_id")}}
	return c
}

// bodyOf is an azapi resource's body, which version 1 takes as a JSON string.
func bodyOf(v value) value {
	return decoded(v.get("body"))
}

func azapiCluster(r *resource, p value) cluster {
	addon, balancer := p.get("addonProfiles.ingressApplicationGateway"), p.get("networkProfile.loadBalancerProfile")
	c := cluster{resource: r, addonBy: r, addonPath: "body", addon: addon.get("enabled").on(), gatewayID: addon.get("config.applicationGatewayId"),
		subnetID: addon.get("config.subnetId"), subnetCIDR: addon.get("config.subnetCIDR"), nodeGroupName: p.get("nodeResourceGroup"),
		routing: p.get("ingressProfile.webAppRouting.enabled").on(), controller: p.get("ingressProfile.webAppRouting.nginx.defaultIngressControllerType").literal(),
		private: p.get("apiServerAccessProfile.enablePrivateCluster").on()}
	if c.subnetCIDR.IsNull() {
		c.subnetCIDR = addon.get("config.subnetPrefix")
	}
	for _, ip := range slices.Concat(balancer.get("outboundIPs.publicIPs").items(), balancer.get("outboundIPPrefixes.publicIPPrefixes").items()) {
		c.outbound = append(c.outbound, ip.get("id"))
	}
	for _, profile := range p.get("agentPoolProfiles").items() {
		c.pools = append(c.pools, azapiPool(profile.get("name").text(), yes, profile))
	}
	return c
}

func azapiPool(name string, exists truth, p value) pool {
	return pool{name, exists, windows(p.get("osType")), p.get("nodeTaints"), p.get("vnetSubnetID")}
}

func windows(os value) truth {
	return max(min(os.set(), maybe, certain(!os.literal().IsKnown())), certain(strings.EqualFold(os.text(), "Windows")))
}

const managedClusters = "Microsoft.ContainerService/managedClusters"

func (r *resource) isCluster() bool {
	return r.kind == clusterType || r.kind == azapiType && r.azapi(managedClusters)
}

// controllerType is the type of app routing's default controller. One that is not given, or not known, is AKS's default.
func (c cluster) controllerType() arm.ControllerType {
	return cmp.Or(arm.ControllerType(c.controller.text()), arm.AnnotationControlled)
}

// clusters lists the clusters that will exist, each with its separate pools and later updates.
func (c *configuration) clusters() []cluster {
	var clusters []cluster
	others, isTaken := c.ofType(poolType, azapiType, azapiUpdate), map[*resource]bool{}
	for _, r := range c.ofType(clusterType, azapiType) {
		if r.data || !r.isCluster() {
			continue
		}
		own := newCluster(r, r.values)
		for _, other := range others {
			v := other.values
			switch belongs := func(id string) truth { return min(other.exists, same(id, r.id())) }; {
			case other.data:
			case other.kind == poolType && belongs(v.get("kubernetes_cluster_id").text()) != no:
				exists := belongs(v.get("kubernetes_cluster_id").text())
				own.pools = append(own.pools, pool{v.get("name").text(), exists, windows(v.get("os_type")), v.get("node_taints"), v.get("vnet_subnet_id")})
			case other.kind == azapiType && other.azapi(managedClusters+"/agentPools") && belongs(v.get("parent_id").text()) != no:
				own.pools = append(own.pools, azapiPool(v.get("name").text(), belongs(v.get("parent_id").text()), bodyOf(v).get("properties")))
			case other.kind == azapiUpdate && other.azapi(managedClusters) && belongs(other.id()) != no:
				own.update(newCluster(other, v), belongs(other.id()))
				isTaken[other] = true
			}
		}
		clusters = append(clusters, own)
	}
	for _, r := range c.ofType(azapiUpdate) {
		if r.azapi(managedClusters) && !isTaken[r] { // of a cluster that is made elsewhere
			own := newCluster(r, r.values)
			own.private, own.controller = max(own.private, maybe), text.If(own.controller.IsNull(), unknown, own.controller)
			clusters = append(clusters, own)
		}
	}
	return clusters
}

// update lays an azapi_update_resource over a cluster.
func (c *cluster) update(u cluster, applies truth) {
	properties := bodyOf(u.values).get("properties")
	switched := func(now, then truth, path string) truth {
		if properties.get(path).IsNull() || now == then {
			return now
		}
		return text.If(applies == yes, then, maybe)
	}
	c.routing = switched(c.routing, u.routing, "ingressProfile.webAppRouting.enabled")
	c.private = switched(c.private, u.private, "apiServerAccessProfile.enablePrivateCluster")
	c.addon = switched(c.addon, u.addon, "addonProfiles.ingressApplicationGateway.enabled")
	if !u.controller.IsNull() {
		c.controller = text.If(applies == yes, u.controller, unknown)
	}
	if u.addon != no {
		c.addonBy, c.addonPath, c.gatewayID, c.subnetID, c.subnetCIDR = u.resource, u.addonPath, u.gatewayID, u.subnetID, u.subnetCIDR
	}
	if len(u.outbound) > 0 {
		c.outbound = text.If(applies == yes, u.outbound, []value{unknown})
	}
}

// inNodeGroup reports whether an ID lies in the group that AKS makes for the cluster.
func (c cluster) inNodeGroup(id string) bool {
	group := arm.ID(id).Group()
	return group != "" && (group == c.nodeGroup() || sameText(group, strings.ReplaceAll(c.nodeGroupName.text(), "/", "|")) == yes ||
		strings.HasPrefix(strings.ToLower(group), strings.ToLower("MC_"+arm.ID(c.id()).Group()+"_"+c.named("name")+"_")))
}

// ofType lists the resources of some types that will exist or are read.
func (c *configuration) ofType(kinds ...string) []*resource {
	if c.byType == nil {
		c.byType = map[string][]*resource{}
		for _, r := range c.resources {
			if !r.deleted {
				c.byType[r.kind] = append(c.byType[r.kind], r)
			}
		}
	}
	found := slices.Clip(c.byType[kinds[0]])
	for _, kind := range kinds[1:] {
		found = append(found, c.byType[kind]...)
	}
	return found
}

// find returns the resource that an ID certainly names, or nil.
func (c *configuration) find(id string, kinds ...string) *resource {
	var found *resource
	for _, r := range c.ofType(kinds...) {
		if strings.EqualFold(path.Base(r.id()), path.Base(id)) && same(r.id(), id) == yes && (found == nil || found.data) {
			found = r
		}
	}
	return found
}
