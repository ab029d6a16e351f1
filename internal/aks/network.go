// Package aks models what AKS itself does on the traffic path: its networks, egress, Services and app routing.
package aks

import (
	"cmp"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
)

// Distinct returns ids in order, with no empty or repeated one.
func Distinct(ids []arm.ID) []arm.ID {
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(slices.Clone(ids), func(id arm.ID) bool {
		repeated := seen[id.Key()]
		seen[id.Key()] = true
		return repeated
	})
}

// Subscriptions lists the subscriptions that hold the resources.
func Subscriptions(ids ...arm.ID) []arm.ID {
	var subscriptions []arm.ID
	for _, id := range ids {
		if id.Subscription() != "" {
			subscriptions = append(subscriptions, id.SubscriptionID())
		}
	}
	return Distinct(subscriptions)
}

// OwnSubnets lists the subnets that the owner gave the pools: the nodes' first, then the pods'.
func OwnSubnets(cluster *arm.Cluster) (nodes, pods []arm.ID) {
	for _, pool := range cluster.Pools {
		nodes, pods = append(nodes, pool.Subnet), append(pods, pool.PodSubnet)
	}
	return Distinct(append(nodes, cluster.Hosted.Subnet)), Distinct(pods)
}

// NodeSubnets lists the nodes' subnets: the owner's, or else the one that AKS made.
func NodeSubnets(s *snapshot.Snapshot) snapshot.Read[[]arm.ID] {
	if !s.Cluster.OK() {
		return snapshot.Without[[]arm.ID](s.Cluster)
	}
	if nodes, _ := OwnSubnets(s.Cluster.Value); len(nodes) > 0 {
		return snapshot.Found(Distinct(slices.Concat(nodes, s.NodeClassSubnets.Value)))
	}
	vnets := s.VNetLists.At(s.NodeGroup)
	if vnets.Unknown() {
		return snapshot.Without[[]arm.ID](vnets)
	}
	for _, vnet := range vnets.Value {
		for _, subnet := range vnet.Subnets {
			if subnet.Name == "aks-subnet" {
				return snapshot.Found([]arm.ID{subnet.ID})
			}
		}
	}
	return snapshot.Failed[[]arm.ID]("needs Microsoft.Network/virtualNetworks/read on " + string(s.NodeGroup))
}

// Subnets lists the nodes' subnets and then the pods', as far as they are known.
func Subnets(s *snapshot.Snapshot) []arm.ID {
	if !s.Cluster.OK() {
		return nil
	}
	_, pods := OwnSubnets(s.Cluster.Value)
	return slices.Concat(NodeSubnets(s).Value, pods)
}

// VNet is the cluster's virtual network.
func VNet(s *snapshot.Snapshot) snapshot.Read[arm.ID] {
	subnets := NodeSubnets(s)
	if !subnets.OK() {
		return snapshot.Without[arm.ID](subnets)
	}
	return snapshot.Found(subnets.Value[0].Parent())
}

// Balancer is the ID of the cluster's public load balancer.
func Balancer(nodeGroup arm.ID) arm.ID {
	return nodeGroup.Provider("Microsoft.Network/loadBalancers/kubernetes")
}

// AddressesPerNode is how many of a subnet's addresses a new node of a pool takes. usual is the subnet of a pool that names none.
func AddressesPerNode(cluster *arm.Cluster, pool arm.Pool, subnet, usual arm.ID) int {
	const block = 16
	podsShareSubnet := strings.EqualFold(cluster.Network.Plugin, "azure") && !cluster.Network.Overlay() && pool.PodSubnet == ""
	switch {
	case pool.PodSubnet.Is(subnet) && strings.EqualFold(pool.PodIPMode, "StaticBlock"):
		return (pool.MaxPods + block) / block * block
	case pool.PodSubnet.Is(subnet): // more come as pods do
		return block
	case !cmp.Or(pool.Subnet, usual).Is(subnet):
		return 0
	case podsShareSubnet:
		return 1 + pool.MaxPods
	}
	return 1
}
