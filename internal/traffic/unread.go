package traffic

import (
	"slices"

	"aksdoctor/internal/snapshot"
)

// UnreadFor names the objects of kinds that are not modelled which name a host, and those that may take any host.
func UnreadFor(kube *snapshot.Kube, host string) (named, anyHost []string) {
	isFor := func(pattern string) bool {
		return pattern == host || IsWildcard(pattern) && AnyLabels.Matches(pattern, host)
	}
	for _, kind := range kube.UnreadKinds.Value {
		if kind.Objects.Unknown() {
			anyHost = append(anyHost, "any "+kind.Kind+" ("+kind.Objects.Why()+")")
		}
		for _, route := range kind.Objects.Value {
			if len(route.Hosts) == 0 {
				anyHost = append(anyHost, kind.Kind+" "+route.Key.String())
			} else if slices.ContainsFunc(route.Hosts, isFor) {
				named = append(named, kind.Kind+" "+route.Key.String())
			}
		}
	}
	return named, anyHost
}
