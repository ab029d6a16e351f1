package manifest

import (
	"maps"
	"slices"
	"strings"

	"aksdoctor/internal/kube"
	"aksdoctor/internal/snapshot"
)

// Fault is what a finding says of the objects that it is about.
type Fault struct {
	Resource string
	Services []snapshot.Key
	Hosts    []string
	// Words are its summary and evidence.
	Words string
}

// Blame finds the document that a fault most nearly comes from: its own object's, one that it names, or one behind its Service or host.
func (set *Set) Blame(applied *snapshot.Snapshot, fault Fault) (Place, bool) {
	if place, ok := set.Places[fault.Resource]; ok {
		return place, true
	}
	candidates := namedIn(fault)
	for _, key := range fault.Services {
		candidates = append(candidates, kube.Services.Named(key.Namespace, key.Name).String())
		for _, w := range set.workloads {
			service := applied.Service(key)
			if w.namespace == key.Namespace && (w.Name == key.Name || service.OK() && service.Value.Selects(w.Labels)) {
				candidates = append(candidates, kube.Kind{Name: w.Kind}.Named(w.namespace, w.Name).String())
			}
		}
	}
	for _, key := range set.ingresses.keys() {
		if slices.ContainsFunc(set.ingresses[key].Hosts(), func(host string) bool { return slices.Contains(fault.Hosts, host) }) {
			candidates = append(candidates, kube.Ingresses.Named(key.Namespace, key.Name).String())
		}
	}
	if len(set.Places) == 1 {
		candidates = slices.AppendSeq(candidates, maps.Keys(set.Places))
	}
	for _, name := range candidates {
		if place, ok := set.Places[name]; ok {
			return place, true
		}
	}
	return Place{}, false
}

// namedIn lists every "Kind namespace/name" that a fault's words may mean, where they give the name with or without its namespace.
func namedIn(fault Fault) []string {
	_, own, _ := strings.Cut(fault.Resource, " ")
	namespace, _, _ := strings.Cut(own, "/")
	words := strings.FieldsFunc(fault.Words, func(r rune) bool { return strings.ContainsRune(" \n,:;()", r) })
	var names []string
	for i := 1; i < len(words); i++ {
		names = append(names, words[i-1]+" "+words[i], words[i-1]+" "+namespace+"/"+words[i])
	}
	return names
}
