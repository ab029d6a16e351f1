package network

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
)

// Answerer is where a question for a name ends up.
type Answerer struct {
	// VNet is the network whose zones answer. It is "" where none does, as in a Virtual WAN hub.
	VNet arm.ID
	// Through names what passes the question on, in order.
	Through []string
	// Silent says why nothing answers at all.
	Silent string
	// Limit says why VNet is only a guess, and Unknown what could not be read.
	Limit, Unknown string
}

// mostForwards ends a loop of DNS servers.
const mostForwards = 6

// answererFor follows a question from the cluster. CoreDNS has a say only for a pod that asks it.
func (n *Network) answererFor(host string, asksCoreDNS bool) Answerer {
	home := n.Home()
	if !home.OK() {
		return Answerer{Unknown: whyNot(home, "the cluster's network")}
	}
	at := Answerer{VNet: home.Value.ID, Unknown: n.s.NotInFormat1("the network's DNS servers")}
	if key, block := n.customBlockFor(host); asksCoreDNS && key != "" {
		at.Through = []string{"key " + key + " of coredns-custom"}
		if _, isAddress := Prefix(block); isAddress {
			return n.ask(at, block)
		} else if block != "/etc/resolv.conf" {
			at.Limit = "key " + key + " of coredns-custom answers for it in a way that is not modelled"
			return at
		}
	}
	answering := at
	for i, server := range home.Value.DHCP.DNSServers { // a client turns to the next only when one is silent
		next := n.ask(at, server)
		if next.Silent == "" || host == "" {
			return next
		} else if i == 0 {
			answering = next
		}
	}
	return answering
}

// customBlockFor returns the key of CoreDNS's block with the longest zone for a name, and where that forwards to.
func (n *Network) customBlockFor(host string) (key, forward string) {
	longest := -1
	for _, custom := range n.s.CustomDNS.Value {
		for _, block := range custom.Blocks {
			for _, zone := range block.Zones {
				changesNothing := zone == "." && block.Forward == ""
				if inDomain(host, zone) && len(zone) > longest && custom.Problem == "" && !changesNothing {
					key, forward, longest = custom.Key, block.Forward, len(zone)
				}
			}
		}
	}
	return key, forward
}

func inDomain(host, domain string) bool {
	domain = strings.ToLower(strings.TrimSuffix(domain, "."))
	return domain == "" || strings.HasSuffix("."+host, "."+domain)
}

// ask passes a question from the network that it is in to a server.
func (n *Network) ask(at Answerer, server string) Answerer {
	address, _ := Prefix(server)
	if address.Addr() == probeSource { // Azure's own DNS
		return at
	}
	from := n.s.VNets.At(at.VNet)
	if !from.OK() {
		from = n.Home() // a firewall in a Virtual WAN hub has no network to look from
	}
	holder, across := holderOf(from.Value, address)
	at.Limit = "what DNS server " + server + " answers cannot be read"
	switch {
	case len(at.Through) > mostForwards:
		at.Silent = "the question goes round in a loop: " + strings.Join(lists.Distinct(at.Through), ", ")
		return at
	case holder == "":
		at.VNet = ""
		return at
	case len(across) > 0 && leadsToHub(across[0].Peering):
		return n.askFirewall(at, from.Value, holder, address)
	}

	at.VNet = holder
	vnet := read(n, n.s.VNets, holder)
	if !vnet.OK() {
		at.Unknown = "DNS server " + server + " is not known: " + whyNot(vnet, holder)
		return at
	}
	switch subnet := subnetAt(vnet.Value, address); {
	case subnet == nil:
	case strings.EqualFold(subnet.Name, firewallSubnet):
		return n.askFirewall(at, from.Value, holder, address)
	case subnet.IsDelegatedTo("Microsoft.Network/dnsResolvers") || n.isResolver(holder, server):
		at.Limit, at.Through = "", append(at.Through, "the private resolver at "+server)
	}
	return at
}

func (n *Network) isResolver(vnet arm.ID, server string) bool {
	resolvers := read(n, n.s.Resolvers, vnet.SubscriptionID().Provider("Microsoft.Network/dnsResolvers"))
	own, ok := lists.First(resolvers.Value, func(r arm.Resolver) bool { return r.Properties.VNet.ID.Is(vnet) })
	return ok && slices.ContainsFunc(read(n, n.s.Resolvers, own.ID+"/inboundEndpoints").Value, func(inbound arm.Resolver) bool {
		return slices.ContainsFunc(inbound.Properties.Addresses, func(a arm.CardAddress) bool { return a.Address == server })
	})
}

func (n *Network) askFirewall(at Answerer, from *arm.VNet, holder arm.ID, address netip.Prefix) Answerer {
	firewall, none := n.firewallAt(from, holder, address)
	if firewall == nil {
		if at.Unknown = none.Unknown; none.Access == Blocked {
			at.Silent = strings.Replace(none.Says, "next hop", "DNS server", 1)
		}
		return at
	}
	if at.Unknown = firewall.Unknown; firewall.dns.Proxy {
		at.Through = append(at.Through, "the DNS proxy of "+firewall.ID.Label())
		return n.asFirewall(at, firewall)
	}
	forwardsDNS := func(r FirewallRule) bool { return r.Type == arm.NATRule && slices.Contains(r.Ports, "53") }
	if at.Unknown == "" && !slices.ContainsFunc(firewall.Rules, forwardsDNS) {
		at.Silent = "DNS server " + firewall.Address.String() + " is " + firewall.ID.Label() + ", whose DNS proxy is off"
	}
	return at
}

// asFirewall goes on as a firewall itself asks: its own servers, or else Azure's DNS in its network.
func (n *Network) asFirewall(at Answerer, firewall *Firewall) Answerer {
	if at.VNet, at.Limit = "", ""; firewall.Subnet != nil {
		at.VNet = firewall.Subnet.ID.Parent()
	}
	if len(firewall.dns.Servers) > 0 {
		return n.ask(at, firewall.dns.Servers[0])
	}
	return at
}

// forwarded follows the rule with the longest domain among the rulesets that are linked to the answering network.
func (n *Network) forwarded(at Answerer, host string) (next Answerer, isForwarded bool) {
	rulesets, why := readAcross(n, n.s.Rulesets, n.nearSubscriptions(at.VNet), "Microsoft.Network/dnsForwardingRulesets")
	var best arm.ForwardingRule
	for _, ruleset := range rulesets {
		links, rules := read(n, n.s.NetworkLinks, ruleset.ID+"/virtualNetworkLinks"), read(n, n.s.ForwardingRules, ruleset.ID+"/forwardingRules")
		why = cmp.Or(why, links.Why(), rules.Why())
		if !slices.ContainsFunc(links.Value, func(link arm.NetworkLink) bool { return link.VNet.ID.Is(at.VNet) }) {
			continue
		}
		for _, rule := range rules.Value {
			isOn := !strings.EqualFold(rule.Properties.State, "Disabled") && len(rule.Properties.Servers) > 0
			if isOn && inDomain(host, rule.Properties.Domain) && len(rule.Properties.Domain) > len(best.Properties.Domain) {
				best = rule
			}
		}
	}
	if at.Unknown = cmp.Or(at.Unknown, why); best.ID == "" {
		return at, false
	}
	at.Through = append(at.Through, "rule "+best.ID.Name()+" of "+best.ID.Parent().Label())
	return n.ask(at, best.Properties.Servers[0].Address), true
}
