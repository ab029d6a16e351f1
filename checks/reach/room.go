package reach

import (
	"fmt"

	"aksdoctor/checks"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
)

// SubnetFull checks that the cluster has addresses to upgrade and to grow.
var SubnetFull = checks.New(checks.Doc{
	ID: "network-subnet-full", Hop: checks.Cluster, Title: "The cluster has addresses to upgrade and to grow",
	Reads: "The free addresses of the nodes' and the pods' subnets, the pod range of an overlay, and each pool's maximum pods, surge and maximum size.",
	Means: "There is no room for the extra nodes of an upgrade, or for the autoscaler's maximum. It is an error once an operation has failed for it.",
	Fix:   "Advice, with the numbers.",
}, checks.ForEach(traffic.AtCluster, checks.TheCluster, func(p *checks.Pass, cluster *arm.Cluster) {
	nodeSubnets, ok := checks.Have(p, aks.NodeSubnets(p.Snapshot))
	if !ok {
		return
	}
	for _, subnet := range p.Subnets(aks.Distinct(aks.Subnets(p.Snapshot))) {
		usages, _ := checks.Have(p, p.Usages.At(subnet.ID.Parent()+"/usages"))
		usage, ok := lists.First(usages, func(u arm.Usage) bool { return u.ID.Is(subnet.ID) })
		if !ok {
			p.Unknown("needs Microsoft.Network/virtualNetworks/usages/read on " + string(subnet.ID.Parent()))
			continue
		}
		judgeRoom(p, cluster, room{
			subject: subnet.ID, name: fmt.Sprintf("Subnet %s (%s)", subnet.Name, text.Brief(subnet.Ranges())),
			unit: "address", free: int(usage.Limit - usage.Taken), size: int(usage.Limit),
			perNode: func(pool arm.Pool) int { return aks.AddressesPerNode(cluster, pool, subnet.ID, nodeSubnets[0]) },
			advice:  "Add a pool in a larger subnet and move to it, lower the pools' maximum pods, or move to Azure CNI Overlay.",
		})
	}
	const nodeBits = 24
	if pods := network.IPv4(cluster.Network.PodCIDR); pods.IsValid() && pods.Bits() <= nodeBits && (cluster.Network.Overlay() || cluster.Network.Kubenet()) {
		size, taken := 1<<(nodeBits-pods.Bits()), 0
		for _, pool := range cluster.Pools {
			taken += pool.Nodes()
		}
		judgeRoom(p, cluster, room{
			subject: cluster.ID, name: "The pod range " + pods.String(),
			unit: "/24 block", free: size - taken, size: size,
			perNode: func(arm.Pool) int { return 1 },
			advice:  "Widen the pod range, or keep the pools smaller.",
		})
	}
}))

// room is a range from which each node takes a part.
type room struct {
	subject            arm.ID
	name, unit, advice string
	free, size         int
	perNode            func(arm.Pool) int
}

func judgeRoom(p *checks.Pass, cluster *arm.Cluster, r room) {
	surge, growth := 0, 0
	var evidence []string
	for _, pool := range cluster.Pools {
		each, extra := r.perNode(pool), aks.Surge(cluster, pool, pool.Nodes())
		if each == 0 {
			continue
		}
		surge = max(surge, each*extra) // pools are upgraded one at a time
		line := fmt.Sprintf("pool %s takes %d for each node, and surges by %s", pool.Name, each, text.Count(extra, "node"))
		if more := pool.MaxCount - pool.Nodes(); pool.AutoScaling && more > 0 {
			growth, line = growth+each*more, line+"; it may grow by "+text.Count(more, "node")
		}
		evidence = append(evidence, line)
	}
	if r.free >= max(surge, growth) {
		return
	}
	purpose := fmt.Sprintf("an upgrade, which needs %d", surge)
	if r.free >= surge {
		purpose = fmt.Sprintf("the autoscaler's maximum, which needs %d", growth)
	}
	f := checks.Finding{
		Subject:  checks.OnAzure(r.subject),
		Severity: checks.Warning,
		Summary:  fmt.Sprintf("%s has %s free: too few for %s", r.name, text.Count(max(r.free, 0), r.unit), purpose),
		Evidence: append([]string{fmt.Sprintf("%d of %d are taken", r.size-r.free, r.size)}, evidence...),
		Advice:   r.advice,
	}
	failure := cluster.Status.Error.Innermost().String()
	if cluster.State == arm.Failed && text.ContainsAny(failure, "SubnetIsFull", "InsufficientSubnetSize", "InsufficientPodCidr") {
		f.Severity, f.Causes = checks.Error, []checks.Effect{checks.ClusterFails}
		f.Evidence = append(f.Evidence, text.Quoted("the last operation", failure))
	}
	p.Report(f)
}
