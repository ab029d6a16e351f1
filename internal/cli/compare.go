package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"aksdoctor/internal/compare"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/report"
	"aksdoctor/internal/trace"
)

func (a *App) compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "compare OLD NEW", Short: "Say whether a new front door serves all that the old one does, in the same way", Args: arguments(2, 2),
		Long: "compare derives requests from the routes of two front doors, and resolves each on both. A door is given by its address or name.\n" +
			"With -f, OLD is taken from the cluster as it is, and NEW from the cluster as it would be.\n" +
			"The exit code is 0 if nothing that is served changes, 1 if something does, and 3 if not all could be compared.",
		Example: "  aksdoctor compare nginx edge/public\n" +
			"  ingress2gateway print --providers ingress-nginx -A | aksdoctor compare nginx shop/nginx -f -\n" +
			"  aksdoctor compare nginx nginx -f change.yaml",
		RunE: func(cmd *cobra.Command, args []string) error { return a.compare(cmd.Context(), args[0], args[1]) },
	}
	a.outputFlag(cmd, report.Text, report.JSON, report.Markdown)
	a.manifestFlag(cmd)
	return cmd
}

func (a *App) compare(ctx context.Context, oldDoor, newDoor string) error {
	preview, err := a.preview(ctx)
	if err != nil {
		return err
	}
	before, noOld := sideOf(preview.Live, oldDoor)
	after, noNew := sideOf(preview.Applied, newDoor)
	if err := cmp.Or(noOld, noNew); err != nil {
		return err
	}
	result := report.NewComparison(compare.Doors(before, after))
	return cmp.Or(a.output().WriteComparison(result), error(map[string]Exit{"differs": ExitFinding, "unknown": ExitUnknown}[result.Verdict]))
}

func sideOf(d *doctor.Diagnosis, name string) (compare.Side, error) {
	door, frontend, err := trace.FindDoor(d, name)
	return compare.Side{Result: d.All, Door: door, Frontend: frontend}, err
}
