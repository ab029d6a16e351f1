package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/report"
	"aksdoctor/internal/trace"
)

func (a *App) traceCommand() *cobra.Command {
	var egress, probe bool
	var query trace.Query
	var headers []string
	var source string
	cmd := &cobra.Command{
		Use: "trace URL | --egress [DESTINATION]", Short: "Follow one request hop by hop, or with --egress the way out", Args: arguments(0, 1),
		Example: "  aksdoctor trace https://shop.example.com/api\n" +
			"  aksdoctor trace https://shop.example.com/cart -X POST -H 'X-Canary: always' --via nginx\n" +
			"  aksdoctor trace tcp://203.0.113.9:8883\n  aksdoctor trace --egress\n" +
			"  aksdoctor trace --egress https://api.partner.example.com --source shop/checkout",
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Equal(args, []string{"egress"}) { // as in the session
				egress, args = true, nil
			}
			switch {
			case !egress && len(args) == 0:
				return errors.New("trace takes either a URL or --egress, as in: aksdoctor trace https://shop.example.com/api")
			case !egress && source != "":
				return errors.New("--source is where a way out starts, so it needs --egress")
			case probe && (a.demo != "" || len(args) == 0):
				return errors.New("--probe asks the real network from this machine, so it needs a URL or a destination, and cannot go with --demo")
			case probe && a.contexts != "":
				return errors.New("--probe reaches one place, so it cannot go with --all-contexts")
			case probe && !egress && len(a.manifests) > 0:
				return errors.New("--probe sends a real request, which cannot show what -f has not applied; pass one of them")
			case egress && (query.Via != "" || query.Method != "" || len(headers) > 0):
				return errors.New("-X, -H and --via describe a request into the cluster, so they cannot go with --egress")
			case probe && (query.Via != "" || query.Method != "" || len(headers) > 0):
				return errors.New("--probe sends a plain GET to where the name leads, so it cannot go with -X, -H or --via")
			case egress:
				return a.traceEgress(cmd.Context(), strings.Join(args, ""), source, probe)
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
	a.manifestFlag(cmd)
	a.fleetFlag(cmd, "trace in")
	cmd.Flags().BoolVar(&egress, "egress", false, "follow the way out, to a URL, host:port or address:port if one is given")
	cmd.Flags().StringVar(&source, "source", "", "with --egress, start in this `NAMESPACE[/NAME]` of a pod or workload (default: the nodes)")
	cmd.Flags().BoolVar(&probe, "probe", false, "also look the host up from this machine and, without --egress, send it one request")
	cmd.Flags().StringVarP(&query.Method, "request", "X", "", "the request's `METHOD` (default GET)")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a header of the request, as `'Name: value'`; may be repeated")
	cmd.Flags().StringVar(&query.Via, "via", "", "go through this `DOOR` alone, given by its address or name")
	return cmd
}

func (a *App) traceEgress(ctx context.Context, destination, source string, probe bool) error {
	question, err := trace.ParseQuestion(destination, source)
	if err == nil && probe {
		err = trace.LookUp(ctx, &question)
	}
	if err != nil {
		return err
	}
	a.question, a.filter.Skip = &question, append(a.filter.Skip, doctor.HealthCheck) // it says nothing about egress
	return a.trace(ctx, false, func(d *doctor.Diagnosis) (trace.Trace, error) { return trace.Egress(d, question) })
}

func (a *App) trace(ctx context.Context, probe bool, follow func(*doctor.Diagnosis) (trace.Trace, error)) error {
	if a.contexts != "" {
		return a.traceFleet(ctx, follow)
	}
	preview, err := a.preview(ctx)
	if err != nil {
		return err
	}
	path, err := follow(preview.Applied)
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
	return cmp.Or(err, error(exitOf(path.State)))
}

func exitOf(state trace.State) Exit {
	return map[trace.State]Exit{trace.Broken: ExitFinding, trace.Unknown: ExitUnknown}[state]
}
