package aks

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// PortsPerIP is how many SNAT ports each outbound address brings.
const PortsPerIP = 64000

// ManagedOutbound is the aks-managed-type tag of an outbound IP that AKS made.
const ManagedOutbound = "aks-slb-managed-outbound-ip"

// EgressIPs lists the public IPs and prefixes that egress uses now. Behind a firewall there are none to see.
func EgressIPs(s *snapshot.Snapshot) []arm.ID {
	network := s.Cluster.Value.Network
	ids := arm.IDs(network.NATGateway.Effective)
	for _, gateway := range NATGateways(s) {
		if read := s.NATGateways.At(gateway); read.OK() {
			ids = append(ids, arm.IDs(slices.Concat(read.Value.Properties.IPs, read.Value.Properties.Prefixes))...)
		}
	}
	// A NAT gateway on the subnet wins over the load balancer's rule.
	if len(ids) == 0 && network.EgressByLoadBalancer() {
		ids = arm.IDs(network.LoadBalancer.Effective)
	}
	return Distinct(ids)
}

// NATGateways lists the NAT gateways on the cluster's subnets.
func NATGateways(s *snapshot.Snapshot) []arm.ID {
	var ids []arm.ID
	for _, id := range Subnets(s) {
		if subnet := s.Subnet(id); subnet.OK() {
			ids = append(ids, subnet.Value.NATGateway.ID)
		}
	}
	return Distinct(ids)
}

// Labels names public IPs, with their addresses where those were read.
func Labels(s *snapshot.Snapshot, ids []arm.ID) []string {
	var labels []string
	for _, id := range ids {
		if ip := s.PublicIPs.At(id); ip.OK() {
			labels = append(labels, ip.Value.Label())
		} else {
			labels = append(labels, id.Name())
		}
	}
	return labels
}

// WantedIP resolves the outbound IP that the person named. It is absent only if they gave an ID that does not exist.
func WantedIP(s *snapshot.Snapshot) snapshot.Read[*arm.PublicIP] {
	wanted := s.Intent.OutboundIP
	if strings.HasPrefix(wanted, "/") {
		return s.PublicIPs.At(arm.ID(wanted))
	}
	all := s.IPLists.At(s.NodeGroup.SubscriptionID())
	switch matches := MatchIPs(all.Value, wanted); {
	case !all.OK():
		return snapshot.Failed[*arm.PublicIP](all.Why())
	case len(matches) == 1:
		return snapshot.Found(&matches[0])
	case len(matches) > 1:
		return snapshot.Failed[*arm.PublicIP](fmt.Sprintf("%d public IPs are called %s; pass --outbound-ip the full ID, such as %s",
			len(matches), wanted, matches[0].ID))
	}
	var names []string
	for _, ip := range all.Value {
		names = append(names, ip.ID.Name())
	}
	return snapshot.Failed[*arm.PublicIP](fmt.Sprintf("no public IP that you may read in the cluster's subscription is %q; pass --outbound-ip its full ID.%s",
		wanted, text.Suggest(wanted, names)))
}

// FullScale is the most nodes that the cluster can have at once: each pool at its maximum, and the surge of an upgrade.
func FullScale(cluster *arm.Cluster) (nodes, surge int) {
	for _, pool := range cluster.Pools {
		size := pool.Nodes()
		if pool.AutoScaling {
			size = max(size, pool.MaxCount)
		}
		nodes, surge = nodes+size, surge+Surge(cluster, pool, size)
	}
	return nodes, surge
}

// Surge is how many extra nodes an upgrade gives a pool of some size.
func Surge(cluster *arm.Cluster, pool arm.Pool, size int) int {
	usual := "10%"
	if running, err := version.ParseGeneric(cluster.Version); err == nil && running.LessThan(version.MajorMinor(1, 32)) {
		usual = "1"
	}
	number, percent := strings.CutSuffix(cmp.Or(pool.Upgrade.MaxSurge, usual), "%")
	extra, _ := strconv.Atoi(number)
	if percent {
		extra = (size*extra + 99) / 100
	}
	return min(extra, size)
}

// OutboundAddresses counts the IPv4 addresses of the load balancer's outbound rule.
func OutboundAddresses(s *snapshot.Snapshot) snapshot.Read[int] {
	profile := s.Cluster.Value.Network.LoadBalancer
	count := profile.Managed.Count
	for _, id := range profile.Owned() {
		switch ip := s.PublicIPs.At(id); {
		case ip.OK() && strings.EqualFold(ip.Value.Version, "IPv6"):
		case id.Kind() != "publicipprefixes":
			count++
		case !ip.OK():
			return snapshot.Without[int](ip)
		case ip.Value.PrefixLength > 16 && ip.Value.PrefixLength <= 32:
			count += 1 << (32 - ip.Value.PrefixLength)
		}
	}
	return snapshot.Found(cmp.Or(count, len(profile.Effective), 1))
}
