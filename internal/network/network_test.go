package network_test

import (
	"cmp"
	"fmt"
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
