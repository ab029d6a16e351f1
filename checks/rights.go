package checks

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"aksdoctor/fixes"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/text"
)

// gaps is the needs that an identity does not meet.
type gaps struct {
	principal string
	needs     []rbac.Need
	evidence  []string
	// denied says that a deny assignment is in the way, so that no grant can help.
	denied bool
}

func (p *Pass) gaps(principal string, needs []rbac.Need) gaps {
	found := gaps{principal: principal}
	for _, need := range needs {
		p.isGap(&found, need, rbac.Evaluate(&p.Azure, principal, need))
	}
	return found
}

// isGap adds a need to the gaps if the verdict says that it is not met.
func (p *Pass) isGap(found *gaps, need rbac.Need, verdict rbac.Verdict) bool {
	if verdict.Outcome == rbac.Unknown {
		p.unknown(verdict.Reason)
	}
	if verdict.Outcome != rbac.Missing && verdict.Outcome != rbac.Denied {
		return false
	}
	lack := fmt.Sprintf("identity %s lacks %s on %s", found.principal, need.Action, need.Scope)
	found.needs = append(found.needs, need)
	found.evidence = append(found.evidence, lack, verdict.Reason, quoted("it is needed for", need.AskedBy))
	found.denied = found.denied || verdict.Outcome == rbac.Denied
	return true
}

// finding words the gaps, with the grant that closes them.
func (g gaps) finding(who string, holder fixes.Holder) Finding {
	holder.ObjectID = g.principal
	f := Finding{Subject: onAzure(g.needs[0].Scope), Severity: Warning, Evidence: capped(distinct(g.evidence)),
		Summary: who + " may not " + text.List(names(g.needs, rbac.Need.String), 2)}
	if g.denied {
		f.Advice = "No role beats a deny assignment. Ask its owner to exclude identity " + g.principal + "."
	} else {
		f.Fix = fixes.GrantRoles(holder, g.needs)
	}
	return f
}

func (g gaps) askedBy(object string) {
	for i, need := range g.needs {
		g.needs[i].AskedBy = cmp.Or(need.AskedBy, object)
	}
}

func (g gaps) has(action string) bool {
	return slices.ContainsFunc(g.needs, func(need rbac.Need) bool { return need.Action == action })
}

func byScope(needs []rbac.Need) iter.Seq2[string, []rbac.Need] {
	return group(needs, func(need rbac.Need) string { return need.Scope.Key() })
}
