package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/report"
	"aksdoctor/internal/trace"
)

func (a *App) traceCommand() *cobra.Command {
	var egress, probe bool
	var query trace.Query
	var headers []string
	cmd := &cobra.Command{
		Use: "trace URL", Short: "Follow one request hop by hop, or with --egress the way out", Args: arguments(0, 1),
		Example: "  aksdoctor trace https://shop.example.com/api\n" +
			"  aksdoctor trace https://shop.example.com/cart -X POST -H 'X-Canary: always' --via nginx\n" +
			"  aksdoctor trace tcp://203.0.113.9:8883\n  aksdoctor trace --egress",
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Equal(args, []string{"egress"}) { // as in the session
				egress, args = true, nil
			}
			switch {
			case egress == (len(args) == 1):
				return errors.New("trace takes either a URL or --egress, as in: aksdoctor trace https://shop.example.com/api")
			case probe && (egress || a.demo != ""):
				return errors.New("--probe sends a real request from this machine, so it cannot go with --egress or --demo")
			case egress && (query.Via != "" || query.Method != "" || len(headers) > 0):
				return errors.New("-X, -H and --via describe a request into the cluster, so they cannot go with --egress")
			case probe && (query.Via != "" || query.Method != "" || len(headers) > 0):
				return errors.New("--probe sends a plain GET to where the name leads, so it cannot go with -X, -H or --via")
			case egress:
				a.filter.Skip = append(a.filter.Skip, doctor.HealthCheck) // it says nothing about egress
				return a.trace(cmd.Context(), false, func(d *doctor.Diagnosis) (trace.Trace, error) { return trace.Egress(d), nil })
			}
			var badURL, badHeader error
			query.URL, badURL = trace.ParseURL(args[0])
			query.Header, badHeader = trace.ParseHeaders(headers)
			if err := cmp.Or(badURL, badHeader); err != nil {
				return err
			}
			return a.trace(cmd.Context(), probe, func(d *doctor.Diagnosis) (trace.Trace, error) { return trace.Request(d, query) })
		},
	}
	a.outputFlag(cmd, report.Text, report.JSON)
	cmd.Flags().BoolVar(&egress, "egress", false, "show the way out, and the source addresses that a partner sees")
	cmd.Flags().BoolVar(&probe, "probe", false, "also look the host up and send it one request")
	cmd.Flags().StringVarP(&query.Method, "request", "X", "", "the request's `METHOD` (default GET)")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a header of the request, as `'Name: value'`; may be repeated")
	cmd.Flags().StringVar(&query.Via, "via", "", "go through this `DOOR` alone, given by its address or name")
	return cmd
}

func (a *App) trace(ctx context.Context, probe bool, follow func(*doctor.Diagnosis) (trace.Trace, error)) error {
	_, diagnosis, err := a.diagnose(ctx)
	if err != nil {
		return err
	}
	path, err := follow(diagnosis)
	if err != nil {
		return err
	}
	if probe {
		path.Probe(ctx)
	}
	if output := a.output(); output.Format == report.JSON {
		err = output.JSON(path)
	} else {
		err = output.Page(path.Write)
	}
	return cmp.Or(err, error(map[trace.State]Exit{trace.Broken: ExitFinding, trace.Unknown: ExitUnknown}[path.State]))
}
