package collect

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/snapshot"
)

// withCluster waits for the cluster resource, and returns what is known if it could be read.
func (r *round) withCluster() (*snapshot.Snapshot, bool) {
	r.cluster()
	s := r.view()
	return s, s.Cluster.OK()
}

// managedVNet finds the virtual network that AKS made, for a cluster that was given none.
func (r *round) managedVNet() {
	s, ok := r.withCluster()
	if !ok {
		return
	}
	if own, _ := aks.OwnSubnets(s.Cluster.Value); len(own) == 0 {
		for _, vnet := range listIn(r, &r.snap.VNetLists, s.NodeGroup, "Microsoft.Network/virtualNetworks", nil).Value {
			fetch(r, &r.snap.VNets, vnet.ID.Key(), func() (*arm.VNet, error) { return &vnet, nil })
		}
	}
}

func (r *round) readClusterNetwork() {
	s, ok := r.withCluster()
	if !ok {
		return
	}
	parallel(func() {
		parallel(r.managedVNet, r.nodeClasses)
		each(aks.Subnets(r.view()), r.readSubnet)
	}, r.nodeGroupFilters, func() {
		if s.Cluster.Value.Network.Kubenet() {
			parallel(func() { r.allNodes() }, func() { listIn(r, &r.snap.TableLists, s.NodeGroup, "Microsoft.Network/routeTables", nil) })
		}
	})
}

func (r *round) nodeGroupFilters() {
	listIn(r, &r.snap.GroupLists, r.view().NodeGroup, "Microsoft.Network/networkSecurityGroups", nil)
}

func (r *round) readNodeClasses() {
	if !r.view().Cluster.Value.ProvisionsNodes() {
		return
	}
	type nodeClass struct {
		Spec struct{ VNetSubnetID arm.ID }
	}
	classes := listCustom[nodeClass](r, kube.NodeClasses.In(""))
	subnets := snapshot.Without[[]arm.ID](classes)
	for _, class := range classes.Value {
		subnets.Value = aks.Distinct(append(subnets.Value, class.Spec.VNetSubnetID))
	}
	r.update(func(s *snapshot.Snapshot) { s.NodeClassSubnets = subnets })
}

func (r *round) readClusterRights() {
	s, ok := r.withCluster()
	if !ok {
		return
	}
	read := func() { r.readRights(s.Cluster.Value.Identity.ObjectID(), aks.ClusterNeeds(r.view())) }
	r.balancers()
	parallel(read, func() {
		r.readServiceIPs()
		read()
	}, func() {
		// On kubenet the subnets name one more scope: their route table.
		own, _ := aks.OwnSubnets(s.Cluster.Value)
		each(own, func(subnet arm.ID) { get(r, &r.snap.VNets, subnet.Parent()) })
		read()
	})
}

// readServiceIPs looks for the static IPs that Services ask for by address, or do not have.
func (r *round) readServiceIPs() {
	s := r.view()
	each(aks.BalancedServices(s), func(service *snapshot.Service) {
		requested := aks.RequestedIPOf(service, s.NodeGroup)
		if !requested.Internal && requested.Name == "" && requested.Address != "" {
			r.publicIPsIn(requested.Group)
		}
		if requested.Internal || !requested.Unmet(service) {
			return
		}
		parallel(func() { r.publicIPsIn(requested.Group) }, func() { get(r, &r.snap.PublicIPs, requested.NamedIP()) }, func() {
			for _, ip := range aks.MatchIPs(r.publicIPsIn(s.NodeGroup.SubscriptionID()).Value, requested.Static()) {
				r.readRights(s.Cluster.Value.Identity.ObjectID(), aks.UseIP(service.Key, ip.ID.GroupID(), ip.ID))
			}
		})
	})
}

func (r *round) readRoutingRights() {
	s, ok := r.withCluster()
	if !ok || !s.Cluster.Value.Ingress.AppRouting.Enabled {
		return
	}
	routing := s.Cluster.Value.Ingress.AppRouting
	parallel(func() { r.readRights(routing.Identity.ObjectID, aks.ZoneNeeds(routing)) }, func() {
		r.ingresses()
		r.readVaults(routing.Identity.ObjectID, aks.Subscriptions(s.NodeGroup), aks.RoutingSecrets(&r.view().Kube))
	})
}

func (r *round) readEgress() {
	s, ok := r.withCluster()
	if !ok {
		return
	}
	network := s.Cluster.Value.Network
	parallel(r.readWantedIP, func() {
		r.readIPs(slices.Concat(aks.EgressIPs(s), network.LoadBalancer.Owned()))
	}, func() {
		r.clusterNetwork()
		r.readIPs(aks.EgressIPs(r.view()))
	}, func() {
		get(r, &r.snap.Balancers, aks.Balancer(s.NodeGroup))
	}, func() {
		if network.EgressByLoadBalancer() {
			r.readSNAT(aks.Balancer(s.NodeGroup), s.TakenAt)
		}
	})
}

func (r *round) readInternalBalancer() {
	parallel(r.balancers, r.cluster)
	if s := r.view(); s.Cluster.OK() {
		each(aks.BalancedServices(s), func(service *snapshot.Service) { get(r, &r.snap.Balancers, aks.BalancerOf(service, s.NodeGroup)) })
	}
}

// readIPs takes those in the node group from one list, since there may be a hundred.
func (r *round) readIPs(ids []arm.ID) {
	nodeGroup := r.view().NodeGroup
	parallel(func() { r.publicIPsIn(nodeGroup) }, func() {
		each(ids, func(id arm.ID) {
			fetch(r, &r.snap.PublicIPs, id.Key(), func() (*arm.PublicIP, error) {
				if nodeGroup.Contains(id) {
					ips := r.publicIPsIn(nodeGroup).Value
					if i := slices.IndexFunc(ips, func(ip arm.PublicIP) bool { return ip.ID.Is(id) }); i >= 0 {
						return &ips[i], nil
					}
				}
				return azure.Get[arm.PublicIP](r.ctx, r.Azure, id)
			})
		})
	})
}

func (r *round) readWantedIP() {
	s := r.view()
	switch wanted := r.Intent.OutboundIP; {
	case wanted == "":
		return
	case strings.HasPrefix(wanted, "/"):
		get(r, &r.snap.PublicIPs, arm.ID(wanted))
	default:
		r.publicIPsIn(s.NodeGroup.SubscriptionID())
	}
	if ip := aks.WantedIP(r.view()); ip.OK() {
		r.readRights(s.Cluster.Value.Identity.ObjectID(), []rbac.Need{aks.JoinIP(ip.Value.ID)})
	}
}

func (r *round) readSNAT(balancer arm.ID, now time.Time) {
	listIn(r, &r.snap.SNAT, balancer, "Microsoft.Insights/metrics", url.Values{
		"metricnames": {"SnatConnectionCount"}, "aggregation": {"Total"}, "interval": {"PT5M"}, "$filter": {"ConnectionState eq '*'"},
		"timespan": {now.Add(-time.Hour).Format(time.RFC3339) + "/" + now.Format(time.RFC3339)}})
}
