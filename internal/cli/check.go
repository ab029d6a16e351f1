package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/report"
	"aksdoctor/internal/snapshot"
)

func (a *App) checkCommand() *cobra.Command {
	var since, contexts string
	cmd := &cobra.Command{
		Use: "check", Short: "Write one report, and change nothing", Args: arguments(0, 0),
		Example: "  aksdoctor check -o json --fail-on warning\n  aksdoctor check --since monday.snapshot\n  aksdoctor check --all-contexts='prod-*'\n" +
			"  helm template . | aksdoctor check -f -",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(a.manifests) > 0 && since+contexts != "" {
				return errors.New("-f judges one change to one cluster, so it cannot go with --since or --all-contexts")
			} else if len(a.manifests) > 0 {
				return a.checkManifests(cmd.Context())
			}
			if contexts == "" {
				return a.check(cmd.Context(), since)
			}
			if since+a.from+a.kube.Context+a.target.Name != "" {
				return errors.New("--all-contexts reads many clusters, so it cannot go with --since, --from, --context or --name")
			}
			return a.checkFleet(cmd.Context(), contexts)
		},
	}
	a.reportFlags(cmd)
	a.manifestFlag(cmd)
	cmd.Flags().StringVar(&since, "since", "", "also say what has changed since this snapshot `file`")
	cmd.Flags().StringVar(&contexts, "all-contexts", "", "check every context, or those that match a `pattern`")
	cmd.Flags().Lookup("all-contexts").NoOptDefVal = "*"
	return cmd
}

func (a *App) check(ctx context.Context, since string) error {
	var earlier *snapshot.Snapshot
	if since != "" {
		var err error
		if earlier, err = snapshot.Load(since); err != nil {
			return err
		}
	}
	d, diagnosis, err := a.diagnose(ctx)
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

func (a *App) checkManifests(ctx context.Context) error {
	preview, err := a.preview(ctx)
	if err != nil {
		return err
	}
	r := a.labelled(report.OfPreview(preview), preview.Live)
	r.Namespace = ""
	return a.publish(r)
}
