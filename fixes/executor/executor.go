// Package executor applies plans: it plans again, checks rights, journals each step, sends it and verifies.
package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"aksdoctor/fixes"
	"aksdoctor/fixes/journal"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/text"
)

// DefaultTimeout allows for a grant to spread and a gateway to be created.
const DefaultTimeout = 20 * time.Minute

// Executor applies plans, for the session and for --fix alike.
type Executor struct {
	Clients
	Journal journal.Journal
	// Timeout bounds the waiting for one plan.
	Timeout time.Duration
	// Second is the unit of every pause. Tests shorten it.
	Second time.Duration
}

// Job is a plan that someone has approved, and the means to look at the cluster again.
type Job struct {
	Cluster        journal.Cluster
	Finding, Check string
	Approved       *fixes.Plan
	// Background ends a request to someone with more rights: the reason, the hosts and who asks.
	Background string
	// Replan reads the cluster and returns the plan that the finding has now, or nil if the finding has gone.
	Replan func(context.Context) (*fixes.Plan, error)
	// Observe reads the cluster and says what is left of the fault. Before a restart, it also asks the guard.
	Observe func(ctx context.Context, beforeRestart bool) (Observation, error)
	// Progress gets a copy of the entry at each change.
	Progress func(journal.Entry)
}

// run is one job under way.
type run struct {
	*Executor
	Job
	entry journal.Entry
}

func (e *Executor) newRun(job Job) *run {
	return &run{e, job, journal.Entry{Version: journal.Version, ID: strings.ToLower(rand.Text()[:6]), Started: time.Now().UTC(), Cluster: job.Cluster,
		Finding: job.Finding, Check: job.Check, Title: text.Line(job.Approved.Title), Outcome: journal.Running}}
}

// Apply plans again under a lock, runs the preflight, takes the steps and verifies. It never returns a Running entry.
func (e *Executor) Apply(ctx context.Context, job Job) journal.Entry {
	r := e.newRun(job)
	unlock, err := e.Journal.Lock(ctx, job.Cluster)
	if err != nil {
		return r.refuse(err)
	}
	defer unlock()
	r.say("Reading the cluster again")
	current, err := job.Replan(ctx)
	if err != nil {
		return r.refuse(err)
	} else if current == nil {
		return r.show(journal.Unneeded, "The finding has gone, so nothing was written.")
	}
	plan := current.Matching(job.Approved)
	if plan == nil {
		return r.refuse(fixes.MovedError{What: "The cluster"})
	}
	return r.execute(ctx, plan)
}

func (r *run) execute(ctx context.Context, plan *fixes.Plan) journal.Entry {
	r.say("Checking your rights")
	if err := r.preflight(ctx, plan, r.Cluster); err != nil {
		return r.refuse(err)
	}
	r.entry.Caller, r.entry.Message = r.Azure.Caller(), ""
	for _, step := range plan.Steps {
		r.entry.Steps = append(r.entry.Steps, journal.NewRecord(step, r.Cluster.Context))
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.Timeout, DefaultTimeout))
	defer cancel()
	for i, step := range plan.Steps {
		if fixes.IsRestart(step) && i > 0 {
			if err := r.objection(ctx); err != nil {
				return r.end(journal.Interrupted, "AGIC was not restarted, because "+err.Error()+". To plan anew, run: "+r.self("--fix"))
			}
		}
		if err := r.take(ctx, i, step); err != nil {
			return r.stop(ctx, i, step, err)
		}
	}
	if r.Observe == nil || plan.Leaves {
		return r.end(journal.Applied, "Every step is done.")
	}
	return r.verify(ctx, plan)
}

// take journals a step, sends it, and follows Azure's operation to its end.
func (r *run) take(ctx context.Context, i int, step fixes.Step) error {
	record := &r.entry.Steps[i]
	if err := ctx.Err(); err != nil {
		return err
	}
	record.State, record.Started = journal.Sent, time.Now().UTC()
	if err := r.save(); err != nil {
		record.State = journal.Planned
		return err
	}
	operation, err := senderOf(step).send(ctx, r.Clients)
	switch {
	case errors.Is(err, fixes.ErrAlready):
		record.State, record.Ended = journal.Skipped, time.Now().UTC()
		return r.save()
	case err != nil:
		if definite(err) {
			record.State = journal.Rejected
		}
		return err
	}
	record.Operation = operation
	if operation != "" {
		if err := r.save(); err != nil {
			return err
		}
	}
	return r.follow(ctx, record)
}

func (r *run) follow(ctx context.Context, record *journal.Record) error {
	err := r.Azure.Follow(ctx, record.Operation, r.seconds(1)/2, func(status string) { r.say("Azure is at work: " + status) })
	if _, ended := errors.AsType[*azure.OperationError](err); ended {
		record.Operation = "" // Azure rolls nothing back, so the step stays journal.Sent and can be undone
	}
	if err != nil {
		return err
	}
	record.State, record.Ended, record.Operation, r.entry.Message = journal.Done, time.Now().UTC(), "", ""
	return r.save()
}

// notSent marks an error that came before the write.
type notSent struct{ error }

func (n notSent) Unwrap() error { return n.error }
func unsent(err error) error    { return notSent{err} }

// definite reports whether a failed write is known to have changed nothing.
func definite(err error) bool {
	status := azure.Status(err)
	if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status = int(refused.Status().Code)
	}
	return errors.As(err, new(notSent)) || status >= 400 && status < 500 && status != 408
}

// stop ends a run at a step that did not complete.
func (r *run) stop(ctx context.Context, i int, step fixes.Step, err error) journal.Entry {
	switch record := r.entry.Steps[i]; {
	case record.Operation != "":
		return r.end(journal.Waiting, "Stopped waiting. Azure carries on with the change; to pick it up, run: "+r.self("history", "--resume"))
	case ctx.Err() != nil:
		return r.end(journal.Interrupted, "Stopped at: "+record.Summary+". To finish, run the fix again.")
	case record.State == journal.Sent:
		return r.end(journal.Failed, err.Error()+". The step may have taken effect; run aksdoctor again to see.")
	case fixes.IsRestart(step): // the steps before it are worth keeping
		return r.end(journal.Failed, err.Error()+". Restart AGIC with: "+record.Command)
	}
	return r.end(journal.Failed, err.Error()+". "+r.rollBack(ctx, i))
}

// rollBack reverses the steps before a rejected one, so that nothing is left half done.
func (r *run) rollBack(ctx context.Context, rejected int) string {
	for i := rejected - 1; i >= 0; i-- {
		record := &r.entry.Steps[i]
		if record.State != journal.Done {
			continue
		}
		step, err := record.Decode()
		if err == nil {
			err = r.reverseNow(ctx, step)
		}
		if err != nil {
			return "An earlier step stays (" + record.Summary + "); to take it back, run: " + r.self("undo", r.entry.ID)
		}
		record.State = journal.Reversed
	}
	return "Nothing is left changed."
}

// reverseNow takes back a grant. Any other reversal is itself disruptive, and waits for a person's undo.
func (r *run) reverseNow(ctx context.Context, step fixes.Step) error {
	if _, isGrant := step.(*fixes.Grant); !isGrant {
		return errors.ErrUnsupported
	}
	reverse, _ := step.Reverse()
	if _, err := senderOf(reverse).send(ctx, r.Clients); !errors.Is(err, fixes.ErrAlready) {
		return err
	}
	return nil
}

func (e *Executor) seconds(n int) time.Duration {
	return time.Duration(n) * cmp.Or(e.Second, time.Second)
}

// self is an aksdoctor command for the run's cluster.
func (r *run) self(words ...string) string { return text.Self(r.entry.Cluster.Context, words...) }

func (r *run) publish() journal.Entry {
	entry := r.entry
	entry.Steps = slices.Clone(entry.Steps)
	if r.Progress != nil {
		r.Progress(entry)
	}
	return entry
}

func (r *run) say(message string) {
	r.entry.Message = text.Line(message)
	r.publish()
}

func (r *run) save() error {
	if err := r.Journal.Save(r.entry); err != nil {
		return err
	}
	r.publish()
	return nil
}

// show ends a run without touching the journal.
func (r *run) show(outcome journal.Outcome, message string) journal.Entry {
	r.entry.Outcome, r.entry.Message, r.entry.Ended = outcome, text.Line(message), time.Now().UTC()
	return r.publish()
}

func (r *run) refuse(err error) journal.Entry {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		r.entry.Request = text.Block(text.If(refusal.Request == "", "", refusal.Request+r.Background))
	}
	return r.show(journal.Refused, "Nothing was written: "+err.Error())
}

func (r *run) end(outcome journal.Outcome, message string) journal.Entry {
	r.entry.Outcome, r.entry.Message, r.entry.Ended = outcome, text.Line(message), time.Now().UTC()
	if err := r.Journal.Save(r.entry); err != nil {
		r.entry.Message += " " + err.Error()
	}
	return r.publish()
}
