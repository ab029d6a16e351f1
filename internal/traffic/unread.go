package traffic

import (
	"slices"

	"aksdoctor/internal/snapshot"
)

// UnreadFor names the objects of kinds that are not modelled which name a host, and those that may take any host.
func UnreadFor(kube *snapshot.Kube, host string) (named, anyHost []string) {
	for _, kind := range kube.UnreadKinds.Value {
		if kind.Objects.Unknown() {
			anyHost = append(anyHost, "any "+kind.Kind+" ("+kind.Objects.Why()+")")
		}
		for _, route := range kind.Objects.Value {
			switch name := kind.Kind + " " + route.Key.String(); {
			case len(route.Hosts) == 0:
				anyHost = append(anyHost, name)
			case slices.ContainsFunc(route.Hosts, func(pattern string) bool { return AnyLabels.Matches(pattern, host) }):
				named = append(named, name)
			}
		}
	}
	return named, anyHost
}
