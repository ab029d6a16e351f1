package checks

import (
	"net/netip"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/network"
)

// Subnets looks subnets up, and leaves out those that were not read.
func (p *Pass) Subnets(ids []arm.ID) []*arm.Subnet {
	var subnets []*arm.Subnet
	for _, id := range ids {
		if subnet, ok := Have(p, p.Subnet(id)); ok {
			subnets = append(subnets, subnet)
		}
	}
	return subnets
}

// NodeSubnets lists the nodes' subnets.
func (p *Pass) NodeSubnets() []*arm.Subnet {
	ids, _ := Have(p, aks.NodeSubnets(p.Snapshot))
	return p.Subnets(ids)
}

// ClusterRanges lists where this cluster's pods can be. It is empty unless all of that is known.
func (p *Pass) ClusterRanges() []netip.Prefix {
	var ranges []netip.Prefix
	for _, id := range aks.Subnets(p.Snapshot) {
		subnet := p.Subnet(id)
		if !subnet.OK() {
			return nil
		}
		if p.Cluster.Value.ProvisionsNodes() { // its nodes may be in any subnet
			ranges = append(ranges, network.Prefixes(p.VNets.At(id.Parent()).Value.Space.Prefixes...)...)
		}
		ranges = append(ranges, network.Prefixes(append(subnet.Value.Ranges(), p.Cluster.Value.Network.PodCIDR)...)...)
	}
	return ranges
}
