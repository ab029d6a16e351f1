// Package checks turns a snapshot into findings. Nothing here reads the network or the clock.
//
// This package is the driver. The checks themselves are in the folders beneath it, by subject.
package checks

import (
	"aksdoctor/internal/network"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
)

// Check is one kind of fault: a name, a manual page, and what it judges.
type Check struct {
	Doc
	parts []Part
}

// New returns a check.
func New(doc Doc, parts ...Part) *Check { return &Check{doc, parts} }

// Doc is what `aksdoctor explain` and the check reference say about a check.
type Doc struct {
	ID  string `json:"id"`
	Hop Hop    `json:"hop"`
	// Title is what holds when the check passes.
	Title string `json:"title"`
	Reads string `json:"reads"`
	Means string `json:"means"`
	Fix   string `json:"fix"`
}

// Hop is a stretch of the traffic path.
type Hop string

// The hops.
const (
	Network    Hop = "Network"
	AppGateway Hop = "Gateway"
	AGIC       Hop = "AGIC"
	Controller Hop = "Controller"
	Balancer   Hop = "Balancer"
	Proxy      Hop = "Proxy"
	Ingress    Hop = "Ingress"
	Service    Hop = "Service"
	Pods       Hop = "Pods"
	Egress     Hop = "Egress"
	Cluster    Hop = "Cluster"
)

// Result is every check's outcome, and the findings with root causes first.
type Result struct {
	Snapshot *snapshot.Snapshot
	Model    *traffic.Model
	Outcomes []Outcome
	Findings []*Finding
	// Gaps are the places on the traffic path that could not be judged.
	Gaps []Gap
	// Causes holds the errors and warnings by the effects that they have.
	Causes map[Effect][]*Finding
}

// Run makes the checks, and folds symptoms under their root causes.
func Run(s *snapshot.Snapshot, model *traffic.Model, checks []*Check) *Result {
	result := &Result{Snapshot: s, Model: model}
	common := Pass{Snapshot: s, Model: model, Network: network.New(s), derived: map[any]derived{}}
	var passes []*Pass
	for _, check := range checks {
		pass := new(common)
		pass.doc = check.Doc
		for _, part := range check.parts {
			part(pass)
		}
		passes = append(passes, pass)
		result.Findings, result.Gaps = append(result.Findings, pass.findings...), append(result.Gaps, pass.gaps...)
	}
	result.Causes = link(result.Findings)
	for _, pass := range passes {
		result.Outcomes = append(result.Outcomes, pass.outcome())
	}
	tellHostsApart(result.Findings)
	Sort(result.Findings)
	return result
}

// IngressesByKey indexes the Ingresses.
var IngressesByKey = Once(func(p *Pass) map[snapshot.Key]*snapshot.Ingress {
	byKey := map[snapshot.Key]*snapshot.Ingress{}
	for _, ingress := range p.Ingresses.Value {
		byKey[ingress.Key] = ingress
	}
	return byKey
})
