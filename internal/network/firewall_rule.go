package network

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"aksdoctor/internal/arm"
)

// ruleOverlap is how much of a flow a firewall's rule takes in.
// The cheap tests come first, so that an IP group is read only for a rule that might decide.
func (n *Network) ruleOverlap(r *FirewallRule, flow Flow, far *destination) overlap {
	var fits overlap
	if r.Type == arm.ApplicationRule {
		fits = min(applicationProtocolOverlap(r, flow), n.nameOverlap(r, flow, far))
	} else if carries(r, flow) {
		if fits = portOverlap(portRanges(r.Ports), flow.Ports); fits != none {
			fits = min(fits, n.addressOverlap(r, far))
		}
	}
	if fits == none {
		return none
	}
	if len(r.Sources)+len(r.SourceGroups) == 0 {
		return min(fits, unseen)
	}
	sources := n.addressesOf(r.Sources, r.SourceGroups, far)
	return min(fits, sources.overlap(flow.From.Range))
}

func carries(r *FirewallRule, flow Flow) bool {
	isIt := func(protocol string) bool {
		return strings.EqualFold(protocol, "Any") || strings.EqualFold(protocol, flow.Transport())
	}
	return slices.ContainsFunc(r.IPProtocols, isIt) ||
		slices.ContainsFunc(r.Protocols, func(p arm.RuleProtocol) bool { return isIt(p.Type) })
}

// applicationProtocolOverlap takes a client whose protocol is not given to speak the one that the rule has for its port.
func applicationProtocolOverlap(r *FirewallRule, flow Flow) overlap {
	return when(!flow.UDP && slices.ContainsFunc(r.Protocols, func(p arm.RuleProtocol) bool {
		// Of HTTPS the firewall sees only the name in the handshake, which a client leaves out for an address.
		showsName := strings.EqualFold(p.Type, "http") || flow.To.Host != "" && !flow.HidesName
		return showsName && Port(p.Port) == flow.Ports && (flow.Protocol == "" || strings.EqualFold(p.Type, flow.Protocol))
	}), all)
}

const aksTag = "AzureKubernetesService"

func (n *Network) nameOverlap(r *FirewallRule, flow Flow, far *destination) overlap {
	host := flow.To.Host
	if host == "" {
		host = flow.To.Range.Addr().String()
	}
	if slices.ContainsFunc(r.Names, func(pattern string) bool { return nameMatches(pattern, host) }) {
		return all
	}
	if slices.Contains(r.NameTags, aksTag) && n.isInAKSTag(host) {
		return all
	}
	found := when(len(r.NameTags)+len(r.Categories) > 0, far.perhaps())
	for _, url := range r.URLs {
		if pattern, path, _ := strings.Cut(url, "/"); nameMatches(pattern, host) {
			found = max(found, when(path == "*", all), unseen)
		}
	}
	return found
}

// nameMatches takes a star on the left for any text: *.example.com leaves example.com out, and *example.com does not.
func nameMatches(pattern, host string) bool {
	suffix, isWild := strings.CutPrefix(strings.TrimSpace(pattern), "*")
	if !isWild {
		return strings.EqualFold(suffix, host)
	}
	return len(host) >= len(suffix) && strings.EqualFold(host[len(host)-len(suffix):], suffix)
}

func (n *Network) addressOverlap(r *FirewallRule, far *destination) overlap {
	if far.Host != "" && slices.ContainsFunc(r.DestinationNames, func(name string) bool { return strings.EqualFold(name, far.Host) }) {
		return all
	}
	if r.Type == arm.NATRule && !far.Range.IsValid() { // it is for the firewall's own addresses
		return none
	}
	set := n.addressesOf(r.Destinations, r.DestinationGroups, far)
	found := when(far.Host == "" && len(r.DestinationNames) > 0, byAddress)
	if far.Range.IsValid() {
		found = max(found, set.overlap(far.Range))
	} else {
		found = max(found, set.overlapOfName(far))
	}
	for _, tag := range set.tags {
		if found != all {
			found = max(found, far.inTag(tag))
		}
	}
	return found
}

// addresses is one side of a rule.
type addresses struct {
	ranges *netipx.IPSet
	tags   []Tag
	// isPartial says that an IP group could not be read.
	isPartial bool
}

var everywhere = netip.PrefixFrom(netip.IPv4Unspecified(), 0)

func parseAddresses(entries []string) addresses {
	var ranges netipx.IPSetBuilder
	var tags []Tag
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		if entry == "*" {
			ranges.AddPrefix(everywhere)
		} else if prefix, ok := Prefix(entry); ok {
			ranges.AddPrefix(prefix)
		} else if span, err := netipx.ParseIPRange(entry); err == nil {
			ranges.AddRange(span)
		} else {
			tags = append(tags, Tag(strings.ToLower(entry)))
		}
	}
	set, _ := ranges.IPSet() // only what parsed was added
	return addresses{ranges: set, tags: tags}
}

func (n *Network) addressesOf(entries []string, groups []arm.ID, far *destination) addresses {
	own := parseAddresses(entries)
	if len(groups) == 0 {
		return own
	}
	var ranges netipx.IPSetBuilder
	ranges.AddSet(own.ranges)
	for _, id := range groups {
		group := readOne(n, n.s.IPGroups, id)
		if !group.OK() {
			own.isPartial, far.unread = true, whyNot(group, id)
			continue
		}
		ranges.AddSet(cached(n.ipGroups, group.Value, func(g *arm.IPGroup) *netipx.IPSet { return parseAddresses(g.Properties.Addresses).ranges }))
	}
	own.ranges, _ = ranges.IPSet() // only whole sets were added
	return own
}

func (a addresses) overlap(p netip.Prefix) overlap {
	return max(when(a.ranges.ContainsPrefix(p), all), when(a.ranges.OverlapsPrefix(p), some), when(a.isPartial, unseen))
}

func (a addresses) overlapOfName(far *destination) overlap {
	if a.ranges.ContainsPrefix(everywhere) {
		return all
	}
	found := when(a.isPartial, unseen)
	for _, p := range a.ranges.Prefixes() {
		found = max(found, far.inRange(p))
	}
	return found
}

// Forwarding returns the DNAT rule that takes clients to an address and port, or nil.
func (f *Firewall) Forwarding(address string, port int32) *FirewallRule {
	i := slices.IndexFunc(f.Rules, func(r FirewallRule) bool {
		return r.Type == arm.NATRule && r.TranslatedAddress == address && r.TranslatedPort == Port(port).String()
	})
	if i < 0 {
		return nil
	}
	return &f.Rules[i]
}
