package checks

import (
	"slices"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// restart appends a restart of AGIC to a plan, or plans one alone if plan is nil. With no pod to delete it adds nothing.
func restart(site *agic.Site, plan *fixes.Plan) *fixes.Plan {
	step := fixes.RestartOf(site.Deployment.Value)
	switch {
	case step == nil:
	case plan == nil:
		plan = &fixes.Plan{Title: "Restart AGIC", Risk: fixes.Safe, Steps: []fixes.Step{step}}
	default:
		plan.Title, plan.Steps = plan.Title+", then restart AGIC", append(plan.Steps, step)
	}
	return plan
}

// guard decides whether an AGIC may be let write its gateway. It judges each plan, and each restart that a fix makes.
type guard struct {
	*facts
	causes map[effect][]*Finding
}

// verdict is what stands against a write by AGIC.
type verdict struct {
	// contested says that the gateway has another writer.
	contested bool
	// freezer is a fault for which Azure would refuse the write.
	freezer *Finding
	losses  []string
	// unlisted says that there may be losses that cannot even be listed.
	unlisted bool
}

func (g guard) judge(site *agic.Site, claimed ...*snapshot.Ingress) verdict {
	v := verdict{contested: len(g.causes[contested(site)]) > 0}
	if freezers := g.causes[frozen(site)]; len(freezers) > 0 {
		v.freezer = freezers[0]
	}
	switch {
	case site.Gateway.Absent():
		return v
	case site.Gateway.Unknown():
		v.losses, v.unlisted = []string{"Any route may be lost, since the gateway cannot be read"}, true
		return v
	}

	losses := site.Losses(g.Snapshot, claimed...)
	for _, unknown := range []bool{false, true} { // what is certain comes first
		for _, loss := range losses {
			if loss.Unknown == unknown {
				v.losses = append(v.losses, text.Line(loss.String()))
			}
		}
	}
	if tag := agic.OtherClusterTag(g.Snapshot, site.Gateway.Value); g.TaggedClusters.At(tag).Unknown() {
		v.losses = append(v.losses, text.Line("Cluster "+tag.Name()+", which the gateway's tag names, may write it too"))
	}
	if !g.Controllers.OK() || slices.ContainsFunc(g.all, func(other *agic.Site) bool { return other != site && other.Unknown != "" }) {
		v.losses = append(v.losses, "Another AGIC, whose settings cannot be read, may write the gateway too")
	}
	return v
}

// review withholds or marks a fix that lets AGIC write where that could do harm, or no good.
func (g guard) review(finding *Finding) {
	site, plan := finding.Site, finding.Fix
	if site == nil || plan == nil {
		return
	}
	v := g.judge(site, finding.claims...)
	if v.contested {
		finding.Fix, finding.Withheld = nil, "Something else writes this gateway too, and waking AGIC would erase its routes. Resolve agic-conflict first."
		return
	}
	if v.freezer != nil {
		plan.DropRestart()
		if len(plan.Steps) == 0 {
			finding.Fix, finding.Withheld = nil, "A restart cannot help until this is mended: "+v.freezer.Summary
			return
		}
	}
	if site.Gateway.Absent() && site.Creates {
		plan.Notes = append(plan.Notes, "AGIC then creates the gateway that was asked for. It is billed, and takes about 6 minutes.")
	}
	plan.Loses(v.losses)
}

// Restart is whether a fix that is under way may restart AGIC now.
func (r Result) Restart(key snapshot.Key, approved *fixes.Plan) fixes.Clearance {
	i := slices.IndexFunc(r.Sites, func(site *agic.Site) bool { return site.Key == key })
	if i < 0 {
		return fixes.Clearance{Objection: "AGIC " + key.String() + " can no longer be found"}
	}
	site := r.Sites[i]
	v := r.guard.judge(site)
	clearance := fixes.Clearance{Step: fixes.RestartOf(site.Deployment.Value)}
	switch unapproved := without(v.losses, text.Set(approved.Losses)); {
	case v.contested:
		clearance.Objection = "something else writes the gateway too"
	case v.freezer != nil:
		clearance.Objection = v.freezer.Summary
	case len(unapproved) > 0:
		clearance.Objection = "the plan did not list this loss: " + brief(unapproved)
	}
	atWork := site.Gateway.OK() && site.Gateway.Value.State.Busy() ||
		slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.Site == site && f.Pending && f.Check != poolStaleID })
	clearance.Repeatable = !atWork && !v.unlisted
	return clearance
}

// Syncs reports whether a finding says that an AGIC's configuration is not reaching its gateway.
func (f *Finding) Syncs(key snapshot.Key) bool {
	return f.Site != nil && f.Site.Key == key && slices.Contains(SyncChecks, f.Check)
}

// SyncChecks must all be quiet before a fix that wakes AGIC counts as verified.
var SyncChecks = []string{"agic-pod-unschedulable", "agic-pod-failing", "agic-sync-failing", "gateway-missing",
	"gateway-stopped", "gateway-config-overwritten", poolStaleID}
