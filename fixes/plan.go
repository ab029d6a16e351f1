// Package fixes holds repairs as data, the one executor that applies them, and the journal that can undo them.
package fixes

import (
	"context"
	"errors"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/text"
)

// Risk says how much consent a plan takes.
type Risk string

// A safe plan is shown to keep all that is served, and to do only what the cluster's own settings ask for.
const (
	Safe       Risk = "safe"
	Disruptive Risk = "disruptive"
)

// Plan is a fix, ready to be shown or applied.
type Plan struct {
	Title string
	Risk  Risk
	// Named says that --fix applies the plan only if --only names its check.
	Named bool
	// Unasked, if set, says how to ask for the plan: it rests on a guess, so only a person may pick it.
	Unasked string
	// Notes are the costs and consequences, the worst first.
	Notes []string
	// Losses are what AGIC's next write takes away. Consent covers these and no others.
	Losses []string
	// Reverted warns that a tool will undo the change by itself, or is "".
	Reverted string
	// Context is the kubeconfig context that its commands name.
	Context string
	Steps   []Step
	Lasting Lasting
	// Leaves says that the finding is expected to remain, because the person chose so.
	Leaves bool
	// Choices are all the plans to pick from, this one first. Most plans have none.
	Choices []*Plan
}

// Lasting is the same change in the source that would otherwise revert it.
type Lasting struct {
	Terraform, Azapi, Bicep, Helm string
	Note                          string
}

// Step is one write.
type Step interface {
	// Summary says what the step changes.
	Summary() string
	// Command is the az or kubectl command that does the same.
	Command(context string) string

	kind() string
	// rights lists what the caller must be allowed.
	rights() []right
	// ready reads the target and refuses if it is busy or has moved. It writes nothing.
	ready(context.Context, Clients) error
	// send writes. It returns errAlready if there was nothing to write.
	send(context.Context, Clients) (azure.Operation, error)
	// reverse is the step that undoes this one, or nil, and what stays changed even so.
	reverse() (Step, string)
}

// Clients are the two sides. Kube is nil where there is no kubeconfig.
type Clients struct {
	Kube  *kube.Client
	Azure *azure.Client
}

var errAlready = errors.New("already so")

// right is an ARM action at a scope, or a Kubernetes verb on an object.
type right struct {
	action string
	scope  arm.ID
	object kube.Ref
	// linked says that the scope is only referred to, so a lock on it does not matter.
	linked bool
}

// alwaysReady is for steps whose write carries its own precondition.
type alwaysReady struct{}

func (alwaysReady) ready(context.Context, Clients) error { return nil }

// Commands lists the steps' commands.
func (p *Plan) Commands() []string {
	var commands []string
	for _, step := range p.Steps {
		commands = append(commands, step.Command(p.Context))
	}
	return commands
}

// Summaries lists what the steps change.
func (p *Plan) Summaries() []string {
	var summaries []string
	for _, step := range p.Steps {
		summaries = append(summaries, step.Summary())
	}
	return summaries
}

// Undo says whether any step can be undone, and what cannot.
func (p *Plan) Undo() (possible bool, caveats []string) {
	for _, step := range p.Steps {
		reverse, caveat := step.reverse()
		possible = possible || reverse != nil
		if caveat != "" {
			caveats = append(caveats, caveat)
		}
	}
	return possible, caveats
}

// Disrupts marks the plan as disruptive, and puts the reason before the other notes.
func (p *Plan) Disrupts(why string) *Plan {
	p.Risk, p.Notes = Disruptive, slices.Insert(p.Notes, 0, why)
	return p
}

// Loses records what AGIC's next write would take away. With any loss, the plan must be named.
func (p *Plan) Loses(losses []string) {
	if len(losses) == 0 {
		return
	}
	worst := "When AGIC writes the gateway: " + losses[0]
	if more := len(losses) - 1; more > 0 {
		worst += ", and " + text.Count(more, "more loss")
	}
	p.Disrupts(worst + ".")
	p.Losses, p.Named = losses, true
}

// After puts another plan's steps first, and takes on its consequences.
func (p *Plan) After(first *Plan) *Plan {
	p.Steps, p.Notes = slices.Concat(first.Steps, p.Steps), slices.Concat(p.Notes, first.Notes)
	return p
}

// DropRestart takes the restart of AGIC out of a plan.
func (p *Plan) DropRestart() {
	p.Steps, p.Title = slices.DeleteFunc(p.Steps, isRestart), strings.TrimSuffix(p.Title, ", then restart AGIC")
}

// Matching returns the plan, or the one of its choices, that does what was approved. It is nil if none does.
func (p *Plan) Matching(approved *Plan) *Plan {
	for _, candidate := range append([]*Plan{p}, p.Choices...) {
		sameTerms := candidate.Risk == approved.Risk && candidate.Named == approved.Named
		sameConsequences := slices.Equal(candidate.Notes, approved.Notes) && slices.Equal(candidate.Losses, approved.Losses)
		sameSteps := slices.Equal(candidate.Summaries(), approved.Summaries()) &&
			slices.Equal(lastingCommands(candidate), lastingCommands(approved))
		if sameTerms && sameConsequences && sameSteps {
			return candidate
		}
	}
	return nil
}

// lastingCommands leaves out restarts, whose command names a pod that may since have been replaced.
func lastingCommands(p *Plan) []string {
	return (&Plan{Steps: slices.DeleteFunc(slices.Clone(p.Steps), isRestart)}).Commands()
}

func isRestart(step Step) bool { return step.kind() == (&Restart{}).kind() }
