package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// PodRoutesMissing checks that kubenet's pod routes are in place.
var PodRoutesMissing = checks.New(checks.Doc{
	ID: "network-pod-routes-missing", Hop: checks.Network, Title: "Kubenet's pod routes are in place",
	Reads: "On kubenet, each node's pod range, and the route tables of the gateway's and the nodes' subnets.",
	Means: "Kubenet pods are reached only through a route table. AGIC attaches the cluster's to its subnet once, and only if that has none.",
	Fix:   "Attaches the cluster's table to a subnet that has none (disruptive).",
},
	checks.ForEach(traffic.AtNetwork, checks.TheCluster.Where(onKubenet), func(p *checks.Pass, _ *arm.Cluster) {
		for _, subnet := range p.NodeSubnets() {
			if f, lacking := lacksPodRoutes(p, subnet); len(lacking) > 0 {
				p.Report(f)
			}
		}
	}),
	checks.ForEach(traffic.AtNetwork, gatewaysOnKubenet, func(p *checks.Pass, instance *agic.Instance) {
		f, lacking := lacksPodRoutes(p, subnetOf(p, instance))
		isLacking := func(address string) bool { return network.Within(lacking, network.IPv4(address)) }
		for address, reached := range instance.Door.Reached {
			if reached && isLacking(address) {
				return
			}
		}
		if w := wayOf(p, instance.Door); len(lacking) > 0 {
			f = w.cutsOff(lists.Where(w.targets, func(t target) bool { return isLacking(t.address) }), f)
			f.Door = nil // attaching a table does not wake AGIC
			p.Report(f)
		}
	}))

func onKubenet(p *checks.Pass, cluster *arm.Cluster) bool {
	return cluster.Network.Kubenet() && !p.Unknown(p.Nodes.Why())
}

var gatewaysOnKubenet = checks.Expand(checks.TheCluster.Where(onKubenet), func(p *checks.Pass, _ *arm.Cluster) []*agic.Instance {
	return placedGateways(p)
})

// podRouteTable is the table that the cloud provider writes: the nodes' subnet's, or else the one that AKS made.
func podRouteTable(p *checks.Pass) *arm.RouteTable {
	for _, subnet := range p.NodeSubnets() {
		if table := p.RouteTables.At(subnet.RouteTable.ID); table.OK() {
			return table.Value
		}
	}
	if tables := p.TableLists.At(p.NodeGroup).Value; len(tables) == 1 {
		return &tables[0]
	}
	return nil
}

func lacksPodRoutes(p *checks.Pass, subnet *arm.Subnet) (f checks.Finding, lacking []netip.Prefix) {
	routes, known := routesOf(p, subnet)
	var nodes []string
	for _, node := range p.Nodes.Value {
		pods := network.IPv4(node.PodCIDR)
		route, _ := routes.Lookup(pods, nil)
		routed := strings.EqualFold(route.Props.NextHop, "VirtualAppliance") && route.Props.Prefix != "0.0.0.0/0"
		if known && pods.IsValid() && !routed && !p.Recent(node.Created, 5*time.Minute) {
			lacking, nodes = append(lacking, pods), append(nodes, node.PodCIDR+" on "+node.Name)
		}
	}
	f = checks.Finding{Subject: checks.OnAzure(subnet.ID), Severity: checks.Error, Summary: fmt.Sprintf("Subnet %s has no route to the pods of %s", subnet.Name, text.Count(len(nodes), "node")),
		Evidence: []string{"no route for " + text.Brief(nodes), "its route table: " + cmp.Or(string(subnet.RouteTable.ID), "none")},
		Advice:   "Copy the pod routes into its table, and keep them in step as nodes come and go."}
	table := podRouteTable(p)
	if table == nil {
		return f, lacking
	}
	f.Evidence = append(f.Evidence, "the cluster's route table: "+string(table.ID))
	switch _, detour := network.NewRoutes(table).Detour(); {
	case subnet.RouteTable.ID.Is(table.ID):
		f.Advice, f.Because = "The cloud provider has not written them. Check that the cluster's identity may write the table.", []checks.Effect{checks.RoutesDenied}
	case subnet.RouteTable.ID != "":
	case detour:
		f.Advice = "The cluster's table has a default route that would break this subnet. Give it a table of its own, with the pod routes."
	default:
		f.Advice, f.Fix = "", fixes.AttachRouteTable(subnet, table.ID)
	}
	return f, lacking
}
