package network_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
)

// The ranges lie in sixteen addresses, so that every packet can be tried.
var ranges = rapid.Custom(func(t *rapid.T) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, 0, rapid.ByteMax(15).Draw(t, "host")}), rapid.IntRange(28, 32).Draw(t, "bits")).Masked()
})

func addresses(prefix netip.Prefix) []netip.Addr {
	var all []netip.Addr
	for address := prefix.Addr(); prefix.Contains(address); address = address.Next() {
		all = append(all, address)
	}
	return all
}

type rule struct {
	from, to    []netip.Prefix // none means *
	first, last int32
	allow       bool
}

func (r rule) takes(from, to netip.Addr, port int32) bool {
	holds := func(list []netip.Prefix, address netip.Addr) bool {
		return len(list) == 0 || slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(address) })
	}
	return holds(r.from, from) && holds(r.to, to) && r.first <= port && port <= r.last
}

func (r rule) part(priority int) arm.Part[arm.SecurityRule] {
	words := func(list []netip.Prefix) []string {
		return strings.Fields(cmp.Or(strings.Trim(fmt.Sprint(list), "[]"), "*"))
	}
	return arm.Part[arm.SecurityRule]{Props: arm.SecurityRule{Priority: priority, Access: map[bool]string{true: "Allow", false: "Deny"}[r.allow],
		Direction: "Inbound", Protocol: "*", Sources: words(r.from), Destinations: words(r.to), Port: fmt.Sprint(r.first, "-", r.last)}}
}

func TestAGroupAgreesWithEveryPacket(t *testing.T) {
	rules := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) rule {
		first := rapid.Int32Range(80, 83).Draw(t, "first")
		return rule{rapid.SliceOfN(ranges, 0, 2).Draw(t, "from"), rapid.SliceOfN(ranges, 0, 2).Draw(t, "to"), first, rapid.Int32Range(first, 83).Draw(t, "last"), rapid.Bool().Draw(t, "allow")}
	}), 0, 5)
	demotest.Property(t, func(t *rapid.T) {
		own, from, to, port := rules.Draw(t, "rules"), ranges.Draw(t, "source"), ranges.Draw(t, "destination"), rapid.Int32Range(80, 83).Draw(t, "port")
		var parts []arm.Part[arm.SecurityRule]
		for i, r := range own {
			parts = append(parts, r.part(100+i))
		}
		seen := map[bool]bool{}
		for _, source := range addresses(from) {
			for _, destination := range addresses(to) {
				i := slices.IndexFunc(own, func(r rule) bool { return r.takes(source, destination, port) })
				seen[i < 0 || own[i].allow] = true // the default rules allow the virtual network
			}
		}
		got := network.NewGroup(rapid.Permutation(parts).Draw(t, "order"), network.Prefixes("10.0.0.0/24")).
			Decide(network.Crossing{From: network.End{Range: from}, To: network.End{Range: to}, Ports: network.Port(port)}).Access
		if got == network.Allowed && seen[false] || got == network.Blocked && seen[true] || got == network.Unseen || got == network.Partly && from.IsSingleIP() && to.IsSingleIP() {
			t.Fatalf("got %v, and the packets gave %v", got, seen)
		}
	})
}

func TestTagsAndWhatCannotBeSeen(t *testing.T) {
	vnet, subnet := network.Prefixes("10.0.0.0/16"), network.End{Range: network.IPv4("10.0.1.0/24")}
	group := demo.Rule("asg", 100, "Deny", "", "*")
	group.Props.SourceGroups = []arm.Ref{{ID: "/asg"}}
	for name, c := range map[string]struct {
		rule arm.Part[arm.SecurityRule]
		from network.End
		want network.Access
	}{
		"the default denies the Internet": {demo.Rule("other", 100, "Allow", "Internet", "22"), network.End{Tag: network.Internet}, network.Blocked},
		"a list of ports":                 {demo.Rule("web", 100, "Allow", "*", "80, 440-450"), network.End{Tag: network.Internet}, network.Allowed},
		"Front Door only":                 {demo.Rule("door", 100, "Allow", "AzureFrontDoor.Backend", "443"), network.End{Tag: network.Internet}, network.Partly},
		"the default lets probes in":      {demo.Rule("other", 100, "Deny", "Internet", "*"), network.End{Tag: network.LoadBalancer}, network.Allowed},
		"an application security group":   {group, subnet, network.Unseen},
		"a range that BGP may bring":      {demo.Rule("other", 100, "Deny", "Internet", "*"), network.End{Range: network.IPv4("192.168.0.0/24")}, network.Unseen},
	} {
		if got := network.NewGroup([]arm.Part[arm.SecurityRule]{c.rule}, vnet).Decide(network.Crossing{From: c.from, To: subnet, Ports: network.Port(443)}); got.Access != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTheLongestPrefixWins(t *testing.T) {
	demotest.Property(t, func(t *rapid.T) {
		table, destination, longest := &arm.RouteTable{}, ranges.Draw(t, "destination"), netip.Prefix{}
		for _, prefix := range rapid.SliceOfN(ranges, 0, 6).Draw(t, "routes") {
			table.Properties.Routes = append(table.Properties.Routes, arm.Part[arm.Route]{Props: arm.Route{Prefix: prefix.String()}})
			if all := addresses(destination); prefix.Contains(all[0]) && prefix.Contains(all[len(all)-1]) && prefix.Bits() > longest.Bits() {
				longest = prefix
			}
		}
		if route, found := network.NewRoutes(table).Lookup(destination, nil); found != longest.IsValid() || found && route.Props.Prefix != longest.String() {
			t.Fatalf("got %v, want %v", route, longest)
		}
	})
}

func TestPoliciesAgreeWithEveryAddress(t *testing.T) {
	demotest.Property(t, func(t *rapid.T) {
		from, pod := ranges.Draw(t, "from"), &snapshot.Pod{Labels: map[string]string{"app": "web"}}
		var policies []snapshot.Policy
		isolated, admitted := false, map[netip.Addr]bool{}
		for range rapid.IntRange(0, 3).Draw(t, "policies") {
			app, port := rapid.SampledFrom([]string{"web", "other"}).Draw(t, "app"), rapid.Int32Range(80, 81).Draw(t, "port")
			block, except := ranges.Draw(t, "block"), ranges.Draw(t, "except")
			policies = append(policies, snapshot.Policy{Spec: networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
				Ingress: []networkingv1.NetworkPolicyIngressRule{{Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(port))}},
					From: []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: block.String(), Except: []string{except.String()}}}}}}}})
			isolated = isolated || app == "web"
			for _, address := range addresses(from) {
				if app == "web" && port == 80 && block.Contains(address) && !except.Contains(address) {
					admitted[address] = true
				}
			}
		}
		s, got := &snapshot.Snapshot{}, network.Allowed
		s.Policies.Put("shop", snapshot.Found(policies))
		flow := network.Flow{To: network.Place{Namespace: "shop", Pod: snapshot.Found(pod)}, Ports: network.Port(80)}
		flow.From.Range = from
		for _, step := range network.New(s).Evaluate(flow) {
			got = step.Access
		}
		if got == network.Allowed && isolated && len(admitted) < len(addresses(from)) || got == network.Blocked && len(admitted) > 0 ||
			got != network.Allowed && !isolated || got == network.Partly && from.IsSingleIP() {
			t.Fatalf("got %v, with %d addresses admitted", got, len(admitted))
		}
	})
}

// spoke returns the snapshot of a cluster behind a hub, whose routes and rules a test then replaces.
func spoke(t *testing.T) *snapshot.Snapshot {
	t.Helper()
	w := demo.New()
	w.UseHub()
	return demotest.Examine(t, demotest.Doctor(t, w, snapshot.Intent{})).Snapshot
}

func firstStep(s *snapshot.Snapshot, to network.Destination, obstacle network.Obstacle) network.Step {
	step, _ := lists.First(network.New(s).Answer(network.Question{To: to})[0].Steps, func(s network.Step) bool { return s.By == obstacle })
	return step
}

// The reference lists every route that Azure would, and tries each.
func TestTheLongestRouteWins(t *testing.T) {
	base := spoke(t)
	tags := map[string]string{"Sql.WestEurope": "192.0.2.0/28", "Sql": "192.0.2.0/28", "AzureCloud.westeurope": "192.0.2.0/26", "AzureCloud": "192.0.2.0/28"}
	tagOrder := []string{"Sql.WestEurope", "Sql", "AzureCloud.westeurope", "AzureCloud"}
	targets := rapid.SampledFrom([]string{"192.0.2.5", "192.0.2.40", "198.51.100.1", "10.40.0.9", "10.99.3.3", "10.7.0.1", "172.16.5.5"})
	prefixes := rapid.Custom(func(t *rapid.T) string {
		bits := rapid.SampledFrom([]int{0, 1, 8, 12, 14, 16, 26, 28, 32}).Draw(t, "bits")
		return netip.PrefixFrom(netip.MustParseAddr(targets.Draw(t, "near")), bits).Masked().String()
	})
	demotest.Property(t, func(t *rapid.T) {
		s, table := base.Clone(), &arm.RouteTable{}
		for tag, prefix := range tags {
			s.ServiceTags.Put(tag, snapshot.Found([]string{prefix}))
		}
		type candidate struct{ prefix, hop string }
		var explicit, tagged []candidate
		for _, prefix := range rapid.SliceOfNDistinct(rapid.OneOf(prefixes, rapid.SampledFrom(tagOrder)), 0, 6, rapid.ID).Draw(t, "prefixes") {
			hop := rapid.SampledFrom([]string{"Internet", "None", "VirtualNetworkGateway", "VnetLocal"}).Draw(t, "hop")
			table.Properties.Routes = append(table.Properties.Routes, network.Route{Name: prefix, Props: arm.Route{Prefix: prefix, NextHop: hop}})
			if tags[prefix] == "" {
				explicit = append(explicit, candidate{prefix, hop})
			} else {
				tagged = append(tagged, candidate{prefix, hop})
			}
		}
		s.RouteTables.Put(s.Subnet(s.Cluster.Value.Pools[0].Subnet).Value.RouteTable.ID.Key(), snapshot.Found(table))
		slices.SortFunc(tagged, func(a, b candidate) int { return slices.Index(tagOrder, a.prefix) - slices.Index(tagOrder, b.prefix) })
		system := []candidate{{"10.40.0.0/14", "local"}, {"10.99.0.0/16", "local"}, {"0.0.0.0/0", "internet"}}
		if !slices.ContainsFunc(explicit, func(c candidate) bool { return c.prefix == "0.0.0.0/0" && c.hop != "Internet" }) {
			system = append(system, candidate{"10.0.0.0/8", "none"}, candidate{"172.16.0.0/12", "none"})
		}

		target, want, longest := targets.Draw(t, "target"), "", -1
		for i, c := range slices.Concat(explicit, tagged, system) {
			if prefix := netip.MustParsePrefix(cmp.Or(tags[c.prefix], c.prefix)); prefix.Contains(netip.MustParseAddr(target)) && prefix.Bits() > longest {
				if want, longest = c.prefix, prefix.Bits(); i >= len(explicit)+len(tagged) {
					want = strings.Replace(c.hop, "local", "vnetlocal", 1)
				}
			}
		}
		route := firstStep(s, network.Destination{Host: target, Port: 443}, network.ByRoute).Route
		if got := cmp.Or(route.Name, route.Props.NextHop); got != want {
			t.Fatalf("%s takes %s, want %s", target, got, want)
		}
	})
}

// The reference gives each rule that matches its whole place in the order, and takes the lowest.
func TestAFirewallTriesItsRulesInOrder(t *testing.T) {
	base := spoke(t)
	parent, child := demo.HubGroup.Provider("Microsoft.Network/firewallPolicies/afwp-company"), demo.HubGroup.Provider("Microsoft.Network/firewallPolicies/afwp-europe")
	priorities := rapid.SliceOfNDistinct(rapid.IntRange(100, 110), 1, 3, rapid.ID)
	patterns := map[string]bool{"*": true, "*.example.com": true, "*i.example.com": true, "API.example.com": true, "example.com": false, "*.api.example.com": false}
	ranges := map[string]bool{"*": true, "198.51.100.0/24": true, "198.51.100.9-198.51.100.12": true, "198.51.100.10": false}
	demotest.Property(t, func(t *rapid.T) {
		s := base.Clone()
		var first []int
		want, wantAccess := "", network.Blocked
		for level, policy := range []arm.ID{parent, child} {
			var groups []arm.RuleGroup
			for _, groupPriority := range priorities.Draw(t, "groups") {
				group := arm.RuleGroup{RuleGroupProperties: arm.RuleGroupProperties{Priority: groupPriority}}
				for _, priority := range priorities.Draw(t, "collections") {
					allows, pass := rapid.Bool().Draw(t, "allows"), rapid.IntRange(1, 2).Draw(t, "pass")
					name := fmt.Sprint(pass, level, groupPriority, priority)
					pattern := rapid.SampledFrom(slices.Sorted(maps.Keys(patterns))).Draw(t, "pattern")
					rule, matches := demo.ByName(name, pattern), patterns[pattern]
					if pass == 1 {
						to, port := rapid.SampledFrom(slices.Sorted(maps.Keys(ranges))).Draw(t, "to"), rapid.SampledFrom([]string{"400-500", "80", "22"}).Draw(t, "port")
						rule, matches = demo.ByAddress(name, port, to), ranges[to] && port == "400-500"
					}
					if rapid.Bool().Draw(t, "from elsewhere") {
						rule.Sources, matches = []string{"10.7.0.0/16"}, false
					}
					action := arm.RuleAction{Type: map[bool]string{true: "allow", false: "Deny"}[allows]}
					group.Collections = append(group.Collections, arm.RuleCollection{Priority: priority, Action: action, Rules: []arm.FirewallRule{rule}})
					if place := []int{pass, level, groupPriority, priority}; matches && (first == nil || slices.Compare(place, first) < 0) {
						first, want, wantAccess = place, name, map[bool]network.Access{true: network.Allowed, false: network.Blocked}[allows]
					}
				}
				groups = append(groups, group)
			}
			s.RuleGroups.Put(policy.Key()+"/rulecollectiongroups", snapshot.Found(groups))
		}
		to := network.Destination{Host: "api.example.com", Port: 443, Address: netip.MustParseAddr("198.51.100.9")}
		if got := firstStep(s, to, network.ByFirewall); got.Rule != want || got.Access != wantAccess {
			t.Fatalf("got %s, want rule %q with %d", got.Says, want, wantAccess)
		}
	})
}
