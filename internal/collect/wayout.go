package collect

import (
	"sync"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
)

// readWayOut reads what lies between the cluster and all that it needs, fails to reach, or is asked about.
func (r *round) readWayOut() {
	if _, ok := r.withCluster(); !ok {
		return
	}
	parallel(r.managedVNet, r.nodeClasses)
	vnet := aks.VNet(r.view()).Value
	if vnet == "" {
		return
	}
	parallel(func() { r.readPath(vnet + "/usages") }, func() {
		parallel(func() { get(r, &r.snap.VNets, vnet) }, r.nodeGroupFilters)
		mayStopCalls := r.readUntilAnswered()
		if mayStopCalls || r.Question != nil {
			parallel(r.readFailedCalls, r.containers, r.backends, r.customDNS, r.senders)
			r.readUntilAnswered()
		} else {
			r.update(func(s *snapshot.Snapshot) { s.FailedCalls = snapshot.Missing[[]snapshot.FailedCall]() })
		}
	})
}

// readUntilAnswered evaluates the flows and reads what they wanted, until they want nothing new.
// It reports whether anything of the owner's could stop a call.
func (r *round) readUntilAnswered() bool {
	asked := map[string]bool{}
	isNew := func(key string) bool {
		wasAsked := asked[key]
		asked[key] = true
		return !wasAsked
	}
	for {
		n := network.New(r.view())
		calls := n.Calls()
		n.PrivateNames()
		n.Answering()
		n.Answer(network.Question{})
		if r.Question != nil {
			n.Answer(*r.Question)
		}
		paths := lists.Where(n.Wants(), func(path arm.ID) bool { return isNew(path.Key()) })
		tags := lists.Where(n.WantedTags(), func(tag network.Tag) bool { return isNew(string(tag)) })
		if len(paths)+len(tags) == 0 {
			return n.MayStopCalls(calls)
		}
		parallel(func() { each(paths, r.readPath) }, func() { r.readServiceTags(tags) })
	}
}

// readPath reads a resource or a collection into the table for its type.
func (r *round) readPath(path arm.ID) {
	kind := path.Kind()
	if path.IsCollection() {
		kind = arm.ID(path.Key()).Name()
	}
	switch s := &r.snap; kind {
	case "virtualnetworks":
		get(r, &s.VNets, path)
	case "networksecuritygroups":
		get(r, &s.SecurityGroups, path)
	case "routetables":
		get(r, &s.RouteTables, path)
	case "natgateways":
		get(r, &s.NATGateways, path)
	case "publicipaddresses", "publicipprefixes":
		r.readIPs([]arm.ID{path})
	case "subscriptions":
		getOrList(r, &s.Subscriptions, path)
	case "usages":
		getOrList(r, &s.Usages, path)
	case "azurefirewalls":
		getOrList(r, &s.Firewalls, path)
	case "firewallpolicies":
		getOrList(r, &s.FirewallPolicies, path)
	case "rulecollectiongroups":
		getOrList(r, &s.RuleGroups, path)
	case "ipgroups":
		getOrList(r, &s.IPGroups, path)
	case "hubvirtualnetworkconnections":
		getOrList(r, &s.HubConnections, path)
	case "routingintent", "hubroutetables":
		getOrList(r, &s.HubRouting, path)
	case "privateendpoints":
		getOrList(r, &s.PrivateEndpoints, path)
	case "networkinterfaces":
		getOrList(r, &s.NetworkCards, path)
	case "vaults", "storageaccounts", "registries":
		getOrList(r, &s.GuardedServices, path)
	case "privatednszonegroups":
		getOrList(r, &s.ZoneGroups, path)
	case "privatednszones":
		getOrList(r, &s.Zones, path)
	case "virtualnetworklinks":
		getOrList(r, &s.NetworkLinks, path)
	case "a", "cname":
		getOrList(r, &s.Records, path)
	case "dnsresolvers", "inboundendpoints":
		getOrList(r, &s.Resolvers, path)
	case "dnsforwardingrulesets":
		getOrList(r, &s.Rulesets, path)
	case "forwardingrules":
		getOrList(r, &s.ForwardingRules, path)
	}
}

func getOrList[T azure.Readable](r *round, table *snapshot.Table[[]T], path arm.ID) {
	fetch(r, table, path.Key(), func() ([]T, error) {
		if path.IsCollection() {
			return azure.List[T](r.ctx, r.Azure, path, nil)
		}
		one, err := azure.Get[T](r.ctx, r.Azure, path)
		if err != nil {
			return nil, err
		}
		return []T{*one}, nil
	})
}

// readServiceTags keeps the ranges of some tags, from one read of all.
func (r *round) readServiceTags(tags []network.Tag) {
	if r.allTags == nil {
		cluster := r.view().Cluster.Value
		r.allTags = sync.OnceValues(func() (map[string][]string, error) {
			return r.Azure.ServiceTags(r.ctx, cluster.ID.Subscription(), cluster.Region())
		})
	}
	for _, tag := range tags {
		all, err := r.allTags()
		ranges, isKnown := all[string(tag)]
		if err == nil && !isKnown {
			err = errAbsent
		}
		put(r, &r.snap.ServiceTags, string(tag), outcome(ranges, err))
	}
}
