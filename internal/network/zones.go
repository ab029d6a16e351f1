package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/text"
)

// Lookup is what becomes of a question for a name.
type Lookup struct {
	Host string
	Answerer
	Outcome Outcome
	// Zone is the one that answers or, where the outcome is Unlinked, the one that should.
	Zone arm.ID
	// Record is the name's label in that zone.
	Record string
	// Address is what that zone has for the name.
	Address netip.Addr
	// Endpoint is the private endpoint that the name leads to, or should.
	Endpoint *Endpoint
	// LinkWouldDo says that an unlinked zone has the right record.
	LinkWouldDo bool
	// Alias is the name that a CNAME record gave, or "".
	Alias string
}

// Outcome is the kind of answer that a name gets.
type Outcome int

// The outcomes.
const (
	Public     Outcome = iota // no private zone covers it, and none needs to
	Private                   // a zone gives its address
	Unlinked                  // it has a private endpoint, whose zone is not linked where the question is answered
	Zoneless                  // it has a private endpoint, and no zone for it can be seen
	NoRecord                  // a linked zone lacks it, so it does not resolve
	FallenBack                // a linked zone lacks it, and public DNS answers
	Stale                     // a zone gives an address that none of its endpoints has
)

// LookUp resolves a name as the cluster does, from what was read. It sends no question anywhere.
func (n *Network) LookUp(host string, asksCoreDNS bool) Lookup {
	return n.lookUpAt(host, n.answererFor(host, asksCoreDNS), mostForwards)
}

func (n *Network) lookUpAt(host string, at Answerer, forwardsLeft int) Lookup {
	l := Lookup{Host: host, Answerer: at}
	_, unread := n.Endpoints()
	zones, why := n.zonesFor(host, at.VNet)
	l.Unknown = cmp.Or(l.Unknown, why)
	if l.Silent != "" || forwardsLeft == 0 {
		return l
	}
	zone, link, why := n.linkedZone(zones, at.VNet)
	if zone.id != "" {
		l.Unknown = cmp.Or(at.Unknown, why) // a zone of the same name cannot be linked too, so the search is over
		return n.answerFrom(l, zone, link, forwardsLeft)
	}
	l.Unknown = cmp.Or(l.Unknown, why, unread)
	if at.VNet != "" && at.Limit == "" {
		next, isForwarded := n.forwarded(at, host)
		if isForwarded {
			return n.lookUpAt(host, next, forwardsLeft-1)
		}
		l.Unknown = cmp.Or(l.Unknown, next.Unknown)
	}
	return n.withoutZone(l, zones)
}

// zone is a private zone that covers a name, and the name's label in it.
type zone struct {
	id     arm.ID
	record string
	// isByAlias says that the name gets there only through the CNAME that a private endpoint gives it.
	isByAlias bool
}

func cover(id arm.ID, host string) (zone, bool) {
	name := strings.ToLower(id.Name())
	if host == name {
		return zone{id: id, record: "@"}, true
	}
	if record, ok := strings.CutSuffix(host, "."+name); ok {
		return zone{id: id, record: record}, true
	}
	public, isPrivateLink := strings.CutPrefix(name, "privatelink.")
	record, ok := strings.CutSuffix(host, "."+strings.Replace(public, "vaultcore.", "vault.", 1))
	return zone{id, record, true}, isPrivateLink && ok
}

func (n *Network) zonesNear(answering arm.ID) (zones []arm.Resource, why string) {
	near := n.nearSubscriptions(lists.Distinct([]arm.ID{n.homeID(), answering})...)
	return readAcross(n, n.s.Zones, near, "Microsoft.Network/privateDnsZones")
}

// zonesFor lists the zones near the cluster that cover a name, the longest first.
func (n *Network) zonesFor(host string, answering arm.ID) (zones []zone, why string) {
	listed, why := n.zonesNear(answering)
	for _, resource := range listed {
		if z, ok := cover(resource.ID, host); ok {
			zones = append(zones, z)
		}
	}
	if linked, _, open := n.linkedZone(zones, answering); linked.id == "" && open == "" {
		named, unread := n.namedZones(host)
		zones, why = append(named, zones...), cmp.Or(unread, why)
	}
	slices.SortStableFunc(zones, func(a, b zone) int { return cmp.Compare(len(a.record), len(b.record)) })
	return zones, why
}

// namedZones lists the zones that the cluster or a name's own endpoint points at, wherever they are.
func (n *Network) namedZones(host string) (zones []zone, why string) {
	ids := []arm.ID{arm.ID(n.s.Cluster.Value.APIServer.Zone)}
	for _, endpoint := range n.ownEndpointsFor(host) {
		groups := read(n, n.s.ZoneGroups, endpoint.ID+"/privateDnsZoneGroups")
		why = cmp.Or(why, groups.Why())
		for _, group := range groups.Value {
			for _, choice := range group.Properties.Zones {
				ids = append(ids, choice.Props.Zone)
			}
		}
	}
	for _, id := range lists.Where(ids, arm.ID.Valid) {
		if z, ok := cover(id, host); ok {
			found := readOne(n, n.s.Zones, id)
			if why = cmp.Or(why, found.Why()); found.OK() {
				zones = append(zones, z)
			}
		}
	}
	return zones, why
}

func (n *Network) linkedZone(zones []zone, vnet arm.ID) (linked zone, link arm.NetworkLink, why string) {
	for _, z := range slices.Backward(zones) {
		links := read(n, n.s.NetworkLinks, z.id+"/virtualNetworkLinks")
		why = cmp.Or(why, links.Why())
		if found, ok := lists.First(links.Value, func(l arm.NetworkLink) bool { return l.VNet.ID.Is(vnet) }); ok {
			linked, link, why = z, found, ""
		}
	}
	return linked, link, why
}

// record finds a name's A or CNAME record, or the nearest wildcard's.
func (n *Network) record(z zone) (record *arm.Record, why string) {
	labels, kinds := []string{z.record}, []string{"A"}
	if !z.isByAlias {
		kinds = append(kinds, "CNAME")
		for parts := strings.Split(z.record, "."); z.record != "@" && len(parts) > 0; parts = parts[1:] {
			labels = append(labels, strings.Join(append([]string{"*"}, parts[1:]...), "."))
		}
	}
	for _, label := range labels {
		for _, kind := range kinds {
			if found := readOne(n, n.s.Records, z.id.Child(kind, label)); record == nil {
				record, why = found.Value, cmp.Or(why, found.Why())
			}
		}
	}
	return record, why
}

func (n *Network) answerFrom(l Lookup, z zone, link arm.NetworkLink, forwardsLeft int) Lookup {
	record, why := n.record(z)
	l.Zone, l.Record = z.id, z.record
	switch {
	case record == nil && why != "":
		l.Unknown = why
	case record != nil && record.Properties.Alias.Host != "":
		alias := n.lookUpAt(strings.ToLower(strings.TrimSuffix(record.Properties.Alias.Host, ".")), l.Answerer, forwardsLeft-1)
		alias.Host, alias.Alias = l.Host, cmp.Or(alias.Alias, alias.Host)
		return alias
	case record != nil && len(record.Properties.Addresses) > 0:
		l.Outcome, l.Address = Private, IPv4(record.Properties.Addresses[0].Address).Addr()
		return n.withEndpoint(l)
	default:
		return n.withoutRecord(l, z, link)
	}
	return l
}

// isAt reports whether an endpoint has a lookup's address. Where its own is not known, its subnet must do.
func (n *Network) isAt(e *Endpoint, l Lookup) bool {
	if own := e.Hosts[l.Host]; own.IsValid() {
		return own == l.Address
	}
	subnet := n.s.Subnet(e.Subnet.ID)
	return subnet.OK() && Within(Prefixes(subnet.Value.Ranges()...), netip.PrefixFrom(l.Address, l.Address.BitLen()))
}

// withEndpoint finds the endpoint at a name's private address. A name whose endpoints are all elsewhere is stale.
func (n *Network) withEndpoint(l Lookup) Lookup {
	address := netip.PrefixFrom(l.Address, l.Address.BitLen())
	isAt := func(e *Endpoint) bool { return n.isAt(e, l) }
	if own, ok := lists.First(n.ownEndpointsFor(l.Host), isAt); ok {
		l.Endpoint = own
		return l
	}
	endpoints, isWhole := n.allEndpointsFor(l.Host)
	if l.Endpoint, _ = lists.First(endpoints, isAt); l.Endpoint != nil || len(endpoints) == 0 {
		return l
	}
	_, unread := n.Endpoints()
	if isHome := Within(Prefixes(n.Home().Value.Space.Prefixes...), address); isWhole || isHome && unread == "" {
		l.Outcome, l.Endpoint = Stale, endpoints[0]
	}
	return l
}

func (n *Network) withoutRecord(l Lookup, z zone, link arm.NetworkLink) Lookup {
	if l.Outcome = NoRecord; link.FallsBack() {
		l.Outcome = FallenBack
	}
	if own := n.ownEndpointsFor(l.Host); len(own) > 0 {
		l.Endpoint = own[0]
		return l
	}
	// The public name leads into a privatelink zone only once its resource has an endpoint, in any network.
	switch service := n.serviceFor(l.Host); {
	case !z.isByAlias:
	case link.FallsBack() || service != nil && service.OK() && len(service.Value.Connections) == 0:
		l.Outcome = Public
	case service == nil || !service.OK():
		l.Outcome = Public
		l.Limit = z.id.Label() + " is linked and lacks it, so it does not resolve if its resource has a private endpoint anywhere"
	default:
		if endpoints, _ := n.allEndpointsFor(l.Host); len(endpoints) > 0 {
			l.Endpoint = endpoints[0]
		}
	}
	return l
}

func (n *Network) withoutZone(l Lookup, zones []zone) Lookup {
	endpoints := n.ownEndpointsFor(l.Host)
	holder, isHeld := lists.First(zones, func(z zone) bool {
		record, why := n.record(z)
		l.Unknown = cmp.Or(l.Unknown, why)
		if record != nil && len(record.Properties.Addresses) > 0 {
			l.Address = IPv4(record.Properties.Addresses[0].Address).Addr()
		}
		return record != nil
	})
	// With no endpoint of the cluster's, a zone matters only if nothing else can answer for the name.
	service := n.serviceFor(l.Host)
	isClosed := service != nil && service.OK() && strings.EqualFold(service.Value.PublicAccess, "Disabled")
	isMeant := len(endpoints) > 0 || strings.EqualFold(l.Host, n.s.Cluster.Value.PrivateFQDN) || isHeld && isClosed
	if len(endpoints) > 0 {
		l.Endpoint = endpoints[0]
	}
	switch {
	case !isMeant && isHeld && !holder.isByAlias:
		l.Zone, l.Limit = holder.id, cmp.Or(l.Limit, holder.id.Label()+" holds it, but is not linked there")
	case !isMeant:
	case len(zones) == 0:
		l.Outcome = Zoneless
	default:
		chosen := cmp.Or(holder, zones[0])
		l.Outcome, l.Zone, l.Record = Unlinked, chosen.id, chosen.record
		l.LinkWouldDo = isHeld && (len(endpoints) == 0 || slices.ContainsFunc(endpoints, func(e *Endpoint) bool { return n.isAt(e, l) }))
	}
	return l
}

// Where words the place that answers.
func (a Answerer) Where() string {
	place := text.If(a.VNet == "", "outside any network that a zone can be linked to", "in "+a.VNet.Label())
	return place + text.If(len(a.Through) == 0, "", ", through "+strings.Join(a.Through, " and "))
}

func (l Lookup) String() string {
	name := l.Host + text.If(l.Alias == "", "", ", an alias of "+l.Alias+",")
	switch l.Outcome {
	case Private:
		return fmt.Sprintf("%s is %s by %s %s", name, l.Address, l.Zone.Label(), l.Where())
	case Unlinked:
		return fmt.Sprintf("%s is answered %s, and %s is not linked there", name, l.Where(), l.Zone.Label())
	case Zoneless:
		return fmt.Sprintf("%s is answered %s, and no zone that you may read covers it", name, l.Where())
	case NoRecord:
		return fmt.Sprintf("%s does not resolve: %s, linked %s, has no record %s", name, l.Zone.Label(), l.Where(), l.Record)
	case FallenBack:
		return fmt.Sprintf("%s gets its public address: %s has no record %s, and its link falls back", name, l.Zone.Label(), l.Record)
	case Stale:
		return fmt.Sprintf("%s is %s by %s, but %s is at %s", name, l.Address, l.Zone.Label(), l.Endpoint.ID.Label(), l.Endpoint.Hosts[l.Host])
	default:
		return fmt.Sprintf("%s counts as the Internet: no private zone covers it %s", name, l.Where())
	}
}
