package checks

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// facts is the snapshot with what several checks derive from it.
type facts struct {
	*snapshot.Snapshot
	all []*agic.Site
	// owner is the AGIC that claims an Ingress.
	owner  map[*snapshot.Ingress]*agic.Site
	probes map[*agic.Site]probes
}

func newFacts(s *snapshot.Snapshot) *facts {
	f := &facts{Snapshot: s, all: agic.Analyze(s), owner: map[*snapshot.Ingress]*agic.Site{}, probes: map[*agic.Site]probes{}}
	for _, site := range f.all {
		for _, ingress := range site.Ingresses {
			f.owner[ingress] = site
		}
		f.probes[site] = newProbes(s.Health.At(site.GatewayID).Value)
	}
	return f
}

// Pass is one check at work. Its inputs record a failed read as they hand things out, so that no check can forget to.
type Pass struct {
	*facts
	doc      Doc
	applies  bool
	findings []*Finding
	reasons  []string
	seen     map[string]*Finding
	// advised is the rules that its findings tell the person to add, by security group.
	advised map[string][]arm.Part[arm.SecurityRule]
}

// report adds a finding. One that the check has reported already only gains hosts.
func (p *Pass) report(f Finding) {
	if p.seen == nil {
		p.seen = map[string]*Finding{}
	}
	if earlier := p.seen[f.Seal(p.doc).ID]; earlier != nil {
		earlier.Hosts = append(earlier.Hosts, f.Hosts...)
		if earlier.Ignores != f.Ignores { // one object may not silence what others share
			earlier.Ignores = ""
		}
	} else {
		p.seen[f.ID], p.findings = &f, append(p.findings, &f)
	}
}

// unknown records why part of the check cannot be made, and reports whether there is such a reason.
func (p *Pass) unknown(reason string) bool {
	if reason != "" && (len(p.reasons) == 0 || p.reasons[len(p.reasons)-1] != reason) {
		p.reasons = append(p.reasons, reason)
	}
	return reason != ""
}

// have returns what was read and whether it is present.
func have[T any](p *Pass, read snapshot.Read[T]) (T, bool) {
	p.unknown(read.Why())
	return read.Value, read.OK()
}

// recent reports whether t is less than d before the snapshot.
func (f *facts) recent(t time.Time, d time.Duration) bool { return !t.IsZero() && f.Since(t) < d }

// subjects keeps the items that pass the test, and notes that the check applies if any does.
func subjects[T any](p *Pass, items []T, keep func(T) bool) []T {
	kept := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
	p.applies = p.applies || len(kept) > 0
	return kept
}

func (p *Pass) sitesWhere(keep func(*agic.Site) bool) []*agic.Site {
	p.unknown(p.Controllers.Why())
	if len(p.all) == 0 {
		p.unknown(p.Cluster.Why())
	}
	return subjects(p, p.all, keep)
}

// sites lists every AGIC.
func (p *Pass) sites() []*agic.Site { return p.sitesWhere(func(*agic.Site) bool { return true }) }

// gateways lists the AGICs whose gateway was read.
func (p *Pass) gateways() []*agic.Site {
	return p.sitesWhere(func(site *agic.Site) bool { return !p.unknown(site.Gateway.Why()) && site.Gateway.OK() })
}

// routed lists the AGICs for which both the gateway and all that AGIC makes its routing from were read.
func (p *Pass) routed() []*agic.Site {
	return p.sitesWhere(func(site *agic.Site) bool {
		return !site.Gateway.Absent() && !site.OtherInput &&
			!p.unknown(cmp.Or(site.Gateway.Why(), site.Unknown, p.Ingresses.Why(), p.Partial, p.targetsUnknown(site)))
	})
}

func (f *facts) targetsUnknown(site *agic.Site) string {
	if site.Shared {
		return f.Targets.Why()
	}
	return ""
}

// partial records that only one namespace was read, unless that is the one that was asked about.
func (p *Pass) partial() {
	if p.Intent.Namespace == "" {
		p.unknown(p.Partial)
	}
}

// ingresses lists every Ingress.
func (p *Pass) ingresses(keep func(*snapshot.Ingress) bool) []*snapshot.Ingress {
	p.unknown(p.Ingresses.Why())
	p.partial()
	return subjects(p, p.Ingresses.Value, keep)
}

// forAGIC reports whether an Ingress is AGIC's. Where the AGICs cannot be read, the standard class counts.
func (f *facts) forAGIC(ingress *snapshot.Ingress) bool {
	blind := !f.Controllers.OK() || slices.ContainsFunc(f.all, func(s *agic.Site) bool { return s.Unknown != "" })
	return f.owner[ingress] != nil || blind && agic.AddonDefaults.Claims(ingress, f.IngressClasses)
}

// served lists the Ingresses of AGIC and of app routing.
func (p *Pass) served() []*snapshot.Ingress {
	return p.ingresses(func(i *snapshot.Ingress) bool { return p.forAGIC(i) || aks.Routed(&p.Kube, i) })
}

// claiming lists the AGICs that have Ingresses, for checks that judge each Ingress by itself.
func (p *Pass) claiming() []*agic.Site {
	p.unknown(p.Ingresses.Why())
	p.partial()
	return p.sitesWhere(func(site *agic.Site) bool { return !p.unknown(site.Unknown) && len(site.Ingresses) > 0 })
}

// clusterWhere returns the cluster if it was read and passes the test.
func (p *Pass) clusterWhere(keep func(*arm.Cluster) bool) (*arm.Cluster, bool) {
	cluster, ok := have(p, p.Cluster)
	ok = ok && keep(cluster)
	p.applies = p.applies || ok
	return cluster, ok
}

func (p *Pass) cluster() (*arm.Cluster, bool) {
	return p.clusterWhere(func(*arm.Cluster) bool { return true })
}

// balanced lists the Services that Azure gives a load balancer.
func (p *Pass) balanced(keep func(*snapshot.Service) bool) []*snapshot.Service {
	p.unknown(p.LoadBalancers.Why())
	p.partial()
	return subjects(p, aks.Balanced(p.Snapshot), keep)
}

// group gathers items by a key, and yields the groups in the order in which their keys first came.
func group[K comparable, V any](items []V, key func(V) K) iter.Seq2[K, []V] {
	var order []K
	groups := map[K][]V{}
	for _, item := range items {
		k := key(item)
		if groups[k] == nil {
			order = append(order, k)
		}
		groups[k] = append(groups[k], item)
	}
	return func(yield func(K, []V) bool) {
		for _, k := range order {
			if !yield(k, groups[k]) {
				return
			}
		}
	}
}

// names maps items to a sorted set of words.
func names[T any](items []T, name func(T) string) []string {
	var all []string
	for _, item := range items {
		all = append(all, name(item))
	}
	return text.Set(all)
}

// without returns the items that are not in a sorted list.
func without(items, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool {
		_, found := slices.BinarySearch(sorted, item)
		return found
	})
}

func urls(pairs []agic.Pair) []string { return names(pairs, agic.Pair.URL) }

func hostsOf(pairs []agic.Pair) []string {
	var hosts []string
	for _, pair := range pairs {
		hosts = append(hosts, pair.Listener.Hosts...)
	}
	return text.Set(hosts)
}
