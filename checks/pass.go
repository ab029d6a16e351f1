package checks

import (
	"cmp"
	"time"

	"aksdoctor/fixes"
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
)

// Pass is one check at work.
type Pass struct {
	*snapshot.Snapshot
	Model   *traffic.Model
	Network *network.Network

	doc      Doc
	at       Place
	applies  bool
	findings []*Finding
	gaps     []Gap
	seen     map[string]*Finding
	derived  map[any]derived
}

// Place is a part of the traffic model. What it leaves empty is not narrowed down.
type Place struct {
	Stage   traffic.Stage
	Door    *traffic.Door
	Service snapshot.Key
}

// Gap is a place that a check could not judge.
type Gap struct {
	Place
	Reason string
	// IsLimit says that no rights would reveal it.
	IsLimit bool
}

// Report adds a finding. One that the check has reported already only reaches further.
func (p *Pass) Report(f Finding) {
	if p.seen == nil {
		p.seen = map[string]*Finding{}
	}
	f.Stage = cmp.Or(f.Stage, p.at.Stage)
	if f.Fix != nil {
		for _, plan := range append([]*fixes.Plan{f.Fix}, f.Fix.Choices...) {
			plan.Context = p.Context
		}
	}
	earlier := p.seen[f.Seal(p.doc).ID]
	if earlier == nil {
		p.seen[f.ID], p.findings = &f, append(p.findings, &f)
		return
	}
	earlier.Hosts, earlier.Services = append(earlier.Hosts, f.Hosts...), append(earlier.Services, f.Services...)
	earlier.Causes = append(earlier.Causes, f.Causes...)
	if earlier.Door != f.Door && f.Door != nil && f.Door.Kind != traffic.AppGateway { // doors share it
		earlier.Door, earlier.Ports = nil, nil
	}
	if earlier.Ignores != f.Ignores { // one object may not silence what others share
		earlier.Ignores = ""
	}
}

// Unknown records why part of the check cannot be made, and reports whether there is such a reason.
func (p *Pass) Unknown(reason string) bool {
	p.addGap(Gap{Place: p.at, Reason: reason})
	return reason != ""
}

// CannotTell records something that the check would need, and that no rights would reveal.
func (p *Pass) CannotTell(reason string) { p.addGap(Gap{Place: p.at, Reason: reason, IsLimit: true}) }

func (p *Pass) addGap(gap Gap) {
	if gap.Reason != "" && (len(p.gaps) == 0 || p.gaps[len(p.gaps)-1] != gap) {
		p.gaps = append(p.gaps, gap)
	}
}

// Have returns what was read and whether it is present. It records a read that failed.
func Have[T any](p *Pass, read snapshot.Read[T]) (T, bool) {
	p.Unknown(read.Why())
	return read.Value, read.OK()
}

// NotePartial records that only one namespace was read, unless that is the one that was asked about.
func (p *Pass) NotePartial() {
	if p.Intent.Namespace == "" {
		p.Unknown(p.Partial)
	}
}

// Recent reports whether t is less than d before the snapshot.
func (p *Pass) Recent(t time.Time, d time.Duration) bool { return !t.IsZero() && p.Since(t) < d }

// Try does some work on the side, and returns what that could not read without recording it.
func (p *Pass) Try(work func(*Pass)) []Gap {
	trial := &Pass{Snapshot: p.Snapshot, Model: p.Model, Network: p.Network, derived: p.derived}
	work(trial)
	return trial.gaps
}
