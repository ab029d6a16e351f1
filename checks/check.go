// Package checks turns a snapshot into findings. Nothing here reads the network or the clock.
package checks

import (
	"fmt"
	"slices"
	"strings"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// Check is one kind of fault: a name, a manual page and a function.
type Check struct {
	Doc
	Run func(*Pass)
}

// Doc is what `aksdoctor explain` and the check reference say about a check.
type Doc struct {
	ID  string
	Hop Hop
	// Title is what holds when the check passes.
	Title             string
	Reads, Means, Fix string
}

// Hop is a stretch of the traffic path.
type Hop string

// The hops.
const (
	Network Hop = "Network"
	Gateway Hop = "Gateway"
	AGIC    Hop = "AGIC"
	Ingress Hop = "Ingress"
	Service Hop = "Service"
	Pods    Hop = "Pods"
	Egress  Hop = "Egress"
	Cluster Hop = "Cluster"
)

// Status is how a check ended.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
	Unknown Status = "unknown"
	// UnderWay is for a check that has found only what Azure or a controller is at work on.
	UnderWay Status = "pending"
)

// Outcome is a check's status. Reason says what could not be read, which a failed check can have too.
type Outcome struct {
	Doc
	Status Status
	Reason string
}

// NewOutcome derives a status from what a check saw.
func NewOutcome(doc Doc, applies bool, findings []*Finding, unknown []string) Outcome {
	const mostReasons = 3
	reasons := text.Set(unknown)
	outcome := Outcome{Doc: doc, Status: Skipped, Reason: text.Line(strings.Join(reasons[:min(len(reasons), mostReasons)], "; "))}
	if len(reasons) > mostReasons {
		outcome.Reason += fmt.Sprintf("; and %d more", len(reasons)-mostReasons)
	}
	switch {
	case slices.ContainsFunc(findings, (*Finding).Loud):
		outcome.Status = Failed
	case len(reasons) > 0:
		outcome.Status = Unknown
	case slices.ContainsFunc(findings, func(f *Finding) bool { return f.Pending }):
		outcome.Status = UnderWay
	case applies || len(findings) > 0:
		outcome.Status = Passed
	}
	return outcome
}

// Result is every check's outcome, and the findings with root causes first.
type Result struct {
	Outcomes []Outcome
	Findings []*Finding
	Sites    []*agic.Site

	guard guard
}

// Run makes every check, folds symptoms under their root causes, and guards the fixes.
func Run(s *snapshot.Snapshot) Result {
	shared := newFacts(s)
	result := Result{Sites: shared.all}
	var passes []*Pass
	for _, check := range All {
		pass := &Pass{facts: shared, doc: check.Doc}
		check.Run(pass)
		passes, result.Findings = append(passes, pass), append(result.Findings, pass.findings...)
	}
	result.guard = guard{shared, link(result.Findings)}
	for _, pass := range passes {
		result.Outcomes = append(result.Outcomes, NewOutcome(pass.doc, pass.applies, pass.findings, pass.reasons))
	}
	tellHostsApart(result.Findings)
	for _, finding := range result.Findings {
		result.guard.review(finding)
		if finding.Fix != nil {
			for _, plan := range append([]*fixes.Plan{finding.Fix}, finding.Fix.Choices...) {
				plan.Context = s.Context
			}
		}
	}
	Sort(result.Findings)
	return result
}
