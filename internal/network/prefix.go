// Package network evaluates a flow: DNS, NetworkPolicies, security groups, routes, peerings and firewalls.
package network

import (
	"net/netip"
	"slices"
	"strings"
)

// Prefix reads a CIDR range or a single address.
func Prefix(s string) (netip.Prefix, bool) {
	s = strings.TrimSpace(s)
	if !strings.Contains(s, "/") {
		address, err := netip.ParseAddr(s)
		return netip.PrefixFrom(address, address.BitLen()), err == nil
	}
	prefix, err := netip.ParsePrefix(s)
	return prefix.Masked(), err == nil
}

// Prefixes reads ranges and leaves out what is not one.
func Prefixes(all ...string) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, s := range all {
		if prefix, ok := Prefix(s); ok {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// IPv4 returns the first IPv4 range, or the zero Prefix.
func IPv4(all ...string) netip.Prefix {
	for _, prefix := range Prefixes(all...) {
		if prefix.Addr().Is4() {
			return prefix
		}
	}
	return netip.Prefix{}
}

// Covers reports whether all of inner lies in outer.
func Covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

// Within reports whether one of the ranges covers inner.
func Within(ranges []netip.Prefix, inner netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(outer netip.Prefix) bool { return Covers(outer, inner) })
}
