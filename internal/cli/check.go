package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/report"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

func (a *App) checkCommand() *cobra.Command {
	var since string
	cmd := &cobra.Command{
		Use: "check", Short: "Write one report, and change nothing", Args: arguments(0, 0),
		Long: "Write one report, and change nothing.\n\nExit codes:\n" +
			"  0  nothing at or above --fail-on, and every check that applies was made\n  1  such a finding\n" +
			"  2  bad usage or input, or neither side could be reached\n  3  no such finding, but a check could not be made",
		Example: "  aksdoctor check -o json --fail-on warning\n  aksdoctor check --since 24h\n  aksdoctor check --all-contexts='prod-*'\n" +
			"  helm template . | aksdoctor check -f -",
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case since != "" && (len(a.manifests) > 0 || a.contexts != ""):
				return errors.New("--since compares one cluster with its past, so it cannot go with -f or --all-contexts")
			case a.contexts != "":
				return a.checkFleet(cmd.Context())
			case len(a.manifests) > 0:
				return a.checkManifests(cmd.Context())
			}
			return a.check(cmd.Context(), since)
		},
	}
	a.reportFlags(cmd)
	a.manifestFlag(cmd)
	a.fleetFlag(cmd, "check")
	cmd.Flags().StringVar(&since, "since", "", "also say what has changed since a snapshot `file`, or a time ago such as 24h or 7d")
	return cmd
}

func (a *App) check(ctx context.Context, since string) error {
	d, err := a.open(ctx)
	if err != nil {
		return err
	}
	earlier, err := interruptibly(ctx, func() (*snapshot.Snapshot, error) { return a.earlier(d, since) })
	if err != nil {
		return err
	}
	diagnosis, err := a.examine(ctx, d)
	if err != nil {
		return err
	}
	r := a.report(diagnosis)
	if earlier != nil {
		before := doctor.Diagnose(earlier, d.Filter)
		if !before.Identity().Is(diagnosis.Identity()) {
			return fmt.Errorf("%s is a snapshot of cluster %s, not %s; pass the right file or --context", since, before.Identity().Label(), diagnosis.Identity().Label())
		}
		r.Since, r.Changes = earlier.TakenAt.Truncate(time.Second), doctor.Changes(before, diagnosis)
	}
	return a.publish(r)
}

// earlier loads what --since names: a file if there is one of that name, and else a snapshot from the history.
func (a *App) earlier(d *doctor.Doctor, since string) (*snapshot.Snapshot, error) {
	days, isDays := strings.CutSuffix(since, "d")
	ago, notDuration := time.ParseDuration(text.If(isDays, days+"h", since))
	if _, missing := os.Stat(since); since == "" {
		return nil, nil //nolint:nilnil // nothing was asked for
	} else if missing == nil || notDuration != nil || ago <= 0 {
		return snapshot.Load(since)
	}
	wanted := time.Now().Add(-text.If(isDays, 24*ago, ago))
	kept, ok := d.History.Before(wanted)
	if !ok {
		return nil, errors.New("there is no history of this cluster yet, or it is turned off; each run without -n keeps one snapshot an hour, so run check now and --since later")
	} else if kept.TakenAt.After(wanted) {
		a.say("The history goes back only " + text.Span(time.Since(kept.TakenAt)) + ", so that is what is compared.")
	}
	return snapshot.Load(kept.Path)
}

func (a *App) checkManifests(ctx context.Context) error {
	preview, err := a.preview(ctx)
	if err != nil {
		return err
	}
	r := a.labelled(report.OfPreview(preview), preview.Live)
	r.Namespace = ""
	return a.publish(r)
}
