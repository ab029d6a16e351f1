package executor

import (
	"cmp"
	"context"
	"slices"

	"aksdoctor/fixes"
	"aksdoctor/fixes/journal"
)

// Undo reverses an entry through the same preflight and journal as a fix.
func (e *Executor) Undo(ctx context.Context, cluster journal.Cluster, id string, progress func(journal.Entry)) journal.Entry {
	r := e.newRun(Job{Cluster: cluster, Approved: &fixes.Plan{Title: fixes.Undoing(id)}, Progress: progress})
	unlock, err := e.Journal.Lock(ctx, cluster)
	if err != nil {
		return r.refuse(err)
	}
	defer unlock()
	original, err := e.Journal.Read(id)
	if err != nil {
		return r.refuse(err)
	}
	plan, err := original.UndoPlan(cluster)
	if err != nil {
		return r.refuse(err)
	}
	r.entry.Title, r.entry.Undoes, r.entry.Check = plan.Title, id, original.Check
	result := r.execute(ctx, plan)
	if result.Outcome.Good() {
		result.Message = "The fix is undone."
		original.Outcome, original.Message = journal.Undone, "Undone by "+result.ID+"."
		if err := e.Journal.Save(original); err != nil {
			result.Message += " " + err.Error()
		}
	}
	return result
}

// Resume settles a cluster's unfinished runs: it follows an operation that was in flight, and sends nothing.
func (e *Executor) Resume(ctx context.Context, cluster journal.Cluster, progress func(journal.Entry)) ([]journal.Entry, error) {
	unfinished := e.Journal.Unfinished(cluster)
	if len(unfinished) == 0 {
		return nil, nil
	}
	unlock, err := e.Journal.Lock(ctx, cluster)
	if err != nil {
		return nil, err
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(e.Timeout, DefaultTimeout))
	defer cancel()
	for i, entry := range unfinished {
		unfinished[i] = (&run{e, Job{Progress: progress}, entry}).resume(ctx)
	}
	return unfinished, nil
}

func (r *run) resume(ctx context.Context) journal.Entry {
	r.entry.Outcome = journal.Running
	for i := range r.entry.Steps {
		if record := &r.entry.Steps[i]; record.Operation != "" {
			if err := r.follow(ctx, record); ctx.Err() != nil {
				return r.end(journal.Waiting, "Stopped waiting. Azure carries on with the change.")
			} else if err != nil {
				record.Operation = ""
				return r.end(journal.Failed, err.Error()+". To see how the cluster stands, run: "+r.self("check"))
			}
		}
	}
	if slices.ContainsFunc(r.entry.Steps, func(record journal.Record) bool {
		return record.State != journal.Done && record.State != journal.Skipped
	}) {
		return r.end(journal.Interrupted, "Not every step was seen to end. To finish what is left, run: "+r.self("--fix"))
	}
	return r.end(journal.Applied, "Every step is done. To verify, run: "+r.self("check"))
}
