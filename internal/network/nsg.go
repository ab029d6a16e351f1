package network

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"aksdoctor/internal/arm"
)

// Tag is a service tag, in lower case.
type Tag string

// The tags that stand for one end of a flow.
const (
	Internet       Tag = "internet"
	VirtualNetwork Tag = "virtualnetwork"
	GatewayManager Tag = "gatewaymanager"
	LoadBalancer   Tag = "azureloadbalancer"
)

// End is one end of a flow: a tag or a range.
type End struct {
	Tag   Tag
	Range netip.Prefix
}

func (e End) String() string {
	if e.Tag == "" {
		return e.Range.String()
	}
	return map[Tag]string{Internet: "Internet", VirtualNetwork: "VirtualNetwork", GatewayManager: "GatewayManager", LoadBalancer: "AzureLoadBalancer"}[e.Tag]
}

// Ports is a range of ports, both ends included.
type Ports struct{ First, Last int32 }

// Port is a range of one.
func Port(port int32) Ports { return Ports{port, port} }

// AnyPort is every port.
var AnyPort = Ports{1, 65535}

func (p Ports) String() string {
	if p == AnyPort {
		return "*"
	}
	if p.First == p.Last {
		return strconv.Itoa(int(p.First))
	}
	return strconv.Itoa(int(p.First)) + "-" + strconv.Itoa(int(p.Last))
}

// Crossing is a flow as one security group sees it.
type Crossing struct {
	Outbound bool
	UDP      bool
	From, To End
	Ports    Ports
	// FromGroups and ToGroups are nil where it is not known which application security groups an end is in.
	FromGroups, ToGroups *Membership

	// far is set for a flow to one name or address outside the cluster.
	far *destination
}

// Membership is the application security groups that every machine at one end is in, and those that some are.
type Membership struct{ Every, Some []arm.ID }

// Group is a security group, ready to be asked.
type Group struct {
	rules []rule
	vnet  []netip.Prefix
	// routed are the ranges of the subnet's own routes, which the VirtualNetwork tag takes in too.
	routed []netip.Prefix
}

type rule struct {
	name               string
	priority           int
	allow, outbound    bool
	protocol           string
	from, to           []End
	fromASG, toASG     []arm.ID
	fromPorts, toPorts []Ports
}

// NewGroup takes a group's own rules, the ranges of its network, and those that its subnet has routes for.
func NewGroup(rules []arm.Part[arm.SecurityRule], vnet []netip.Prefix, routed ...netip.Prefix) Group {
	group := Group{vnet: vnet, routed: routed}
	for _, r := range slices.Concat(rules, defaultRules) {
		p := r.Props
		group.rules = append(group.rules, rule{name: r.Name, priority: p.Priority, allow: strings.EqualFold(p.Access, "Allow"),
			outbound: strings.EqualFold(p.Direction, "Outbound"), protocol: strings.ToLower(p.Protocol),
			from: ends(p.From()), to: ends(p.To()), fromASG: arm.IDs(p.SourceGroups), toASG: arm.IDs(p.DestinationGroups),
			fromPorts: portRanges(p.FromPorts()), toPorts: portRanges(p.ToPorts())})
	}
	slices.SortStableFunc(group.rules, func(a, b rule) int { return cmp.Compare(a.priority, b.priority) })
	return group
}

var defaultRules = []arm.Part[arm.SecurityRule]{
	defaultRule("AllowVnetInBound", 65000, "Allow", "Inbound", "VirtualNetwork", "VirtualNetwork"),
	defaultRule("AllowAzureLoadBalancerInBound", 65001, "Allow", "Inbound", "AzureLoadBalancer", "*"),
	defaultRule("DenyAllInBound", 65500, "Deny", "Inbound", "*", "*"),
	defaultRule("AllowVnetOutBound", 65000, "Allow", "Outbound", "VirtualNetwork", "VirtualNetwork"),
	defaultRule("AllowInternetOutBound", 65001, "Allow", "Outbound", "*", "Internet"),
	defaultRule("DenyAllOutBound", 65500, "Deny", "Outbound", "*", "*"),
}

func defaultRule(name string, priority int, access, direction, from, to string) arm.Part[arm.SecurityRule] {
	return arm.Part[arm.SecurityRule]{Name: name, Props: arm.SecurityRule{
		Priority: priority, Access: access, Direction: direction, Protocol: "*", Source: from, Destination: to, Port: "*"}}
}

const anywhere Tag = "*"

func ends(entries []string) []End {
	var all []End
	for _, entry := range entries {
		tag := strings.ToLower(strings.TrimSpace(entry))
		switch prefix, ok := Prefix(entry); {
		case tag == "any", ok && prefix.Bits() == 0 && prefix.Addr().Is4():
			all = append(all, End{Tag: anywhere})
		case ok:
			all = append(all, End{Range: prefix})
		default:
			all = append(all, End{Tag: Tag(tag)})
		}
	}
	return all
}

func portRanges(entries []string) []Ports {
	var ranges []Ports
	for entry := range strings.SplitSeq(cmp.Or(strings.Join(entries, ","), "*"), ",") {
		low, high, _ := strings.Cut(strings.ReplaceAll(strings.ReplaceAll(entry, " ", ""), "*", "0-65535"), "-")
		first, badFirst := strconv.ParseUint(low, 10, 16)
		last, badLast := strconv.ParseUint(cmp.Or(high, low), 10, 16)
		if badFirst == nil && badLast == nil {
			ranges = append(ranges, Ports{int32(first), int32(last)})
		}
	}
	slices.SortFunc(ranges, func(a, b Ports) int { return cmp.Compare(a.First, b.First) })
	return ranges
}

// clientPorts are the ports that connections come from.
var clientPorts = Ports{1024, 65535}

// Decide walks the rules by priority until one takes in the whole flow.
func (g Group) Decide(flow Crossing) Decision {
	protocol := "tcp"
	if flow.UDP {
		protocol = "udp"
	}
	var verdict tally
	for _, r := range g.rules {
		if r.outbound != flow.Outbound || r.protocol != "*" && r.protocol != protocol {
			continue
		}
		ports := min(portOverlap(r.fromPorts, clientPorts), portOverlap(r.toPorts, flow.Ports))
		if ports == none {
			continue
		}
		from := max(g.endOverlap(r.from, flow.From, nil), g.memberOverlap(r.fromASG, flow.From, flow.FromGroups))
		to := max(g.endOverlap(r.to, flow.To, flow.far), g.memberOverlap(r.toASG, flow.To, flow.ToGroups))
		if answer, isDecided := verdict.add(min(from, to, ports), r.allow, r.name, r.priority); isDecided {
			return answer
		}
	}
	return Decision{Access: Unseen}
}

func portOverlap(sorted []Ports, wanted Ports) overlap {
	found, next := none, wanted.First
	for _, r := range sorted {
		if r.First <= wanted.Last && r.Last >= wanted.First {
			found = some
		}
		if r.First <= next {
			next = max(next, r.Last+1)
		}
	}
	if next > wanted.Last {
		return all
	}
	return found
}

func (g Group) memberOverlap(groups []arm.ID, end End, known *Membership) overlap {
	if known == nil {
		return when(len(groups) > 0 && (end.Tag == VirtualNetwork || end.Tag == "" && g.private(end.Range)), unseen)
	}
	found := none
	for _, group := range groups {
		found = max(found, when(arm.Has(known.Every, group), all), when(arm.Has(known.Some, group), some))
	}
	return found
}

func (g Group) endOverlap(entries []End, end End, far *destination) overlap {
	found := none
	for _, entry := range entries {
		switch {
		case entry.Tag == anywhere || entry == end:
			return all
		case far != nil && entry.Tag.isServiceTag():
			found = max(found, far.inTag(entry.Tag))
		case far != nil && entry.Tag == "" && end.Tag != "":
			found = max(found, far.inRange(entry.Range))
		case end.Tag == "":
			found = max(found, g.rangeOverlap(entry, end.Range))
		default:
			found = max(found, g.tagOverlap(entry, end.Tag))
		}
	}
	return found
}

var (
	privateRanges = Prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
	probeSource   = netip.MustParseAddr("168.63.129.16")
)

func (g Group) private(p netip.Prefix) bool { return Within(g.vnet, p) || Within(privateRanges, p) }

func (g Group) rangeOverlap(entry End, p netip.Prefix) overlap {
	switch entry.Tag {
	case "":
		return max(when(Covers(entry.Range, p), all), when(entry.Range.Overlaps(p), some))
	case VirtualNetwork:
		// A private range outside the known networks may be learnt over BGP.
		return max(when(Within(g.vnet, p) || Within(g.routed, p), all), when(g.private(p), unseen))
	case Internet:
		return when(!g.private(p), all)
	case LoadBalancer, GatewayManager:
		return none
	default:
		return when(!g.private(p), unseen)
	}
}

func (g Group) tagOverlap(entry End, tag Tag) overlap {
	if entry.Tag == VirtualNetwork && tag == Internet {
		isPublic := func(p netip.Prefix) bool { return !g.private(p) }
		return max(when(Within(g.routed, everywhere), all), when(slices.ContainsFunc(g.routed, isPublic), some))
	}
	publicRange := entry.Tag == "" && !g.private(entry.Range) && entry.Range != netip.PrefixFrom(probeSource, 32)
	switch tag {
	case LoadBalancer:
		return when(entry.Range.Contains(probeSource), all)
	case GatewayManager:
		return max(when(entry.Tag == Internet || strings.HasPrefix(string(entry.Tag), string(azureCloud)), all), when(publicRange && entry.Range.Bits() < 8, unseen))
	case VirtualNetwork:
		return when(entry.Tag == "" && !publicRange, some)
	default:
		return when(publicRange || entry.Tag != "" && !slices.Contains([]Tag{VirtualNetwork, LoadBalancer, GatewayManager}, entry.Tag), some)
	}
}
