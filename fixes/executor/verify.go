package executor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"aksdoctor/fixes"
	"aksdoctor/fixes/journal"
	"aksdoctor/internal/azure"
)

// Observation is what is left of a fault.
type Observation struct {
	// Left describes what has not gone yet.
	Left []string
	// Unseen says why a check that saw the fault could not be made again. With nothing left or unseen, the fix is verified.
	Unseen string
	// StaysUnseen says that it was so before the fix too, so that waiting will not help.
	StaysUnseen bool
	// Remains names another root cause that now explains one of the symptoms, or is "".
	Remains string
	Restart fixes.Clearance
}

// In seconds. A grant is listed at once and works minutes later, and AGIC never retries a refused write.
// So it is restarted again.
const (
	firstRestartAfter = 10
	longestRestartGap = 300
	longestPause      = 30
)

// mostBlindLooks is how often a check that could not be made before the fix is tried afterwards.
const mostBlindLooks = 3

func (r *run) verify(ctx context.Context, plan *fixes.Plan) journal.Entry {
	restarts := slices.ContainsFunc(plan.Steps, fixes.IsRestart)
	gap, restarted := r.seconds(firstRestartAfter), time.Now()
	left, blindLooks := "the first look at the result", 0
	for pause := r.seconds(1) / 2; blindLooks < mostBlindLooks; pause = min(pause*3/2, r.seconds(longestPause)) {
		wait := pause
		if due := gap - time.Since(restarted); restarts && due > 0 {
			wait = min(wait, due)
		}
		if azure.Sleep(ctx, wait) != nil {
			break
		}

		due := restarts && time.Since(restarted) >= gap
		seen, err := r.Observe(ctx, due)
		switch {
		case ctx.Err() != nil:
			continue
		case err != nil:
			seen.Left = []string{err.Error()}
		case len(seen.Left) > 0:
		case seen.Unseen != "":
			seen.Left, due = []string{seen.Unseen}, false
			if seen.StaysUnseen {
				blindLooks++
			}
		case seen.Remains != "":
			return r.end(journal.Applied, "This cause is gone, but another still holds up the traffic: "+seen.Remains)
		default:
			return r.end(journal.Fixed, "The root cause and its symptoms are gone.")
		}

		left = strings.Join(seen.Left[:min(len(seen.Left), 2)], "; ")
		if due && seen.Restart.Objection != "" {
			left += ". AGIC is not restarted again, because " + seen.Restart.Objection
		}
		r.say("Applied, waiting: " + left)
		if due && r.restartAgain(ctx, seen.Restart) {
			gap, restarted, pause = min(2*gap, r.seconds(longestRestartGap)), time.Now(), r.seconds(1)
		}
	}
	return r.end(journal.Unverified, "Applied, but not verified. Still open: "+left+". To look again, run: "+r.self("check"))
}

// restartAgain repeats the restart if the guard clears it, and reports whether it tried.
func (r *run) restartAgain(ctx context.Context, clearance fixes.Clearance) bool {
	if clearance.Step == nil || clearance.Objection != "" || !clearance.Repeatable {
		return false
	}
	r.entry.Steps = append(r.entry.Steps, journal.NewRecord(clearance.Step, r.entry.Cluster.Context))
	if r.take(ctx, len(r.entry.Steps)-1, clearance.Step) != nil && ctx.Err() == nil {
		r.say("Could not restart AGIC again; still waiting")
	}
	return true
}

// objection asks the guard before a restart that follows other steps, since those can take minutes.
func (r *run) objection(ctx context.Context) error {
	seen, err := r.Observe(ctx, true)
	if err == nil && seen.Restart.Objection != "" {
		err = errors.New(seen.Restart.Objection)
	}
	return err
}
