package checks

import (
	"slices"

	"aksdoctor/internal/text"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/snapshot"
)

// effect is a consequence that one finding brings about and another shows. Checks name effects, never each other.
type effect struct{ kind, subject string }

var (
	clusterStopped = effect{kind: "the cluster is stopped"}
	clusterFails   = effect{kind: "AKS cannot update the cluster"}
	balancerDenied = effect{kind: "the cluster may not write its load balancer"}
	balancerBroken = effect{kind: "the load balancer refers to a bad IP"}
	routesDenied   = effect{kind: "the cluster may not write pod routes"}
	vaultDenied    = effect{kind: "app routing may not fetch certificates"}
	wantedIPBad    = effect{kind: "the wanted outbound IP cannot be used"}
)

func cannotStart(s *agic.Site) effect { return effect{"AGIC cannot start", s.Key.String()} }
func notSyncing(s *agic.Site) effect {
	return effect{"changes do not reach the gateway", s.Key.String()}
}
func frozen(s *agic.Site) effect    { return effect{"a restart would be refused again", s.Key.String()} }
func contested(s *agic.Site) effect { return effect{"the gateway has two writers", s.Key.String()} }
func gatewayFails(s *agic.Site) effect {
	return effect{"the gateway cannot be provisioned", s.Key.String()}
}

// refusesAll is for a gateway that takes no write, whatever Azure's words for that are.
func refusesAll(s *agic.Site) effect { return effect{"the gateway takes no write", s.Key.String()} }

func refused(s *agic.Site, why refusal) effect {
	return effect{"Azure refuses AGIC: " + string(why), s.Key.String()}
}

// refuses lists what follows when Azure refuses AGIC's writes for a reason.
func refuses(s *agic.Site, why refusal) []effect {
	return []effect{refused(s, why), refused(s, anyRefusal), notSyncing(s)}
}

// halts lists what follows from a fault that stops AGIC as it starts, however often it is restarted.
func halts(s *agic.Site) []effect { return []effect{cannotStart(s), notSyncing(s), frozen(s)} }

func noAddress(service snapshot.Key) effect {
	return effect{"the Service gets no address", service.String()}
}

func unreachable(s *agic.Site, service snapshot.Key) effect {
	return effect{"the gateway cannot reach the pods", s.Key.String() + " " + service.String()}
}

// tellHostsApart moves the hosts of a finding that only stops AGIC to HeldUp, and gives a root its symptoms' hosts.
func tellHostsApart(findings []*Finding) {
	byID := map[string]*Finding{}
	for _, f := range findings {
		serving := f.Site != nil && f.Site.Gateway.OK() && !f.Site.Gateway.Value.Stopped()
		byID[f.ID] = f
		if serving && slices.Contains(f.causes, notSyncing(f.Site)) && len(f.Ports) == 0 {
			f.Hosts, f.HeldUp = nil, text.Set(f.Hosts)
		}
	}
	for _, f := range findings {
		if root := byID[f.CausedBy]; root != nil && f.Loud() {
			root.Hosts = append(root.Hosts, f.Hosts...)
		}
	}
	for _, f := range findings {
		f.Hosts = text.Set(f.Hosts)
	}
}

// awaitAGIC turns what AGIC is about to mend into a note, while its pod is on its way and nothing else holds it up.
func awaitAGIC(findings []*Finding) {
	coming, held := map[effect]bool{}, map[effect]bool{}
	for _, f := range findings {
		if f.Site != nil && slices.Contains(f.causes, notSyncing(f.Site)) {
			e := notSyncing(f.Site)
			coming[e], held[e] = coming[e] || f.Pending, held[e] || f.Loud()
		}
	}
	for _, f := range findings {
		if f.Site != nil && f.Loud() && !f.isOutage && coming[notSyncing(f.Site)] && !held[notSyncing(f.Site)] && slices.Contains(f.because, notSyncing(f.Site)) {
			*f = f.pending(f.Summary + ", until AGIC has started")
		}
	}
}

// link points each symptom at its root cause, and returns the loud findings by the effects that they have.
// A root is as severe as its worst symptom, and only a root keeps its fix.
func link(findings []*Finding) map[effect][]*Finding {
	awaitAGIC(findings)
	causes := map[effect][]*Finding{}
	for _, f := range findings {
		if f.Loud() {
			for _, e := range f.causes {
				causes[e] = append(causes[e], f)
			}
		}
	}
	parents := map[*Finding]*Finding{}
	root := func(f *Finding) *Finding {
		for parents[f] != nil {
			f = parents[f]
		}
		return f
	}
	for _, f := range findings {
		for _, e := range f.because {
			if i := slices.IndexFunc(causes[e], func(cause *Finding) bool { return root(cause) != f }); i >= 0 {
				parents[f] = causes[e][i]
				break
			}
		}
	}
	for _, f := range findings {
		if cause := root(f); cause != f {
			f.CausedBy, f.Fix = cause.ID, nil
			if f.Severity.Rank() > cause.Severity.Rank() {
				cause.Severity = f.Severity
			}
		}
	}
	return causes
}
