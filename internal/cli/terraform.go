package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"aksdoctor/checks"
	"aksdoctor/fixes/journal"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/report"
	"aksdoctor/internal/terraform"
	"aksdoctor/internal/text"
)

func (a *App) terraformCommand() *cobra.Command {
	var options terraform.Options
	var fix fixOptions
	var live bool
	cmd := &cobra.Command{
		Use: "terraform PATH", Short: "Find the same faults before they are applied, in source or a JSON plan", Args: arguments(1, 1),
		Example: "  aksdoctor terraform ./infra\n  aksdoctor terraform ./infra --fix --dry-run\n  terraform show -json plan.out | aksdoctor terraform - --live",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !fix.on && (fix.yes || fix.dryRun):
				return errNeedsFix
			case fix.on && a.readOnly && !fix.dryRun:
				return errors.New("--fix cannot go with --read-only; to see the diffs, leave --fix out")
			}
			options.Path, options.Stdin = args[0], a.In
			return a.terraform(cmd.Context(), options, fix, live || a.from != "" || a.demo != "")
		},
	}
	a.reportFlags(cmd)
	fix.flags(cmd)
	cmd.Flags().BoolVar(&live, "live", false, "also compare with the cluster, and with the journal's fixes")
	cmd.Flags().StringArrayVar(&options.VarFiles, "var-file", nil, "a `file` of variables, as for terraform plan")
	return cmd
}

func (a *App) terraform(ctx context.Context, options terraform.Options, fix fixOptions, live bool) error {
	intent, filter, err := a.intent()
	if err != nil {
		return err
	}
	options.Private = intent.Private
	if live {
		a.filter.Skip = append(a.filter.Skip, doctor.HealthCheck)
		if _, options.Live, err = a.diagnose(ctx); err != nil {
			return err
		}
		log, err := a.journal(ctx)
		if err != nil {
			return err
		}
		options.Journal, _ = log.Entries() // history reports unreadable files
	}
	result, err := analyze(ctx, options)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(result.Outcomes, func(o checks.Outcome) bool { return o.Status != checks.Skipped }) {
		a.say("No check applies: this declares no add-on, app routing, own subnet or outbound IP, and no gateway of AGIC's. Check that it is the right root module.")
	}
	var attempts []report.Attempt
	if fix.on {
		if result, attempts, err = a.mend(ctx, options, fix, filter, result); err != nil {
			return err
		}
	}
	r := report.New(filter.Apply(&result.Result))
	r.Path, r.Again = text.Line(options.Path), a.again+" "+text.Command("terraform", options.Path)
	for _, file := range options.VarFiles {
		r.Again += " " + text.Command("--var-file", file)
	}
	if live {
		r.Again += text.If(a.from == "", " --live", " "+text.Command("--from", a.from))
		r.Cluster, r.Simulated = report.ClusterOf(options.Live), demo.Serves(options.Live.Server)
	}
	if fix.on {
		return a.concludeFix(r, attempts)
	}
	return a.publish(r)
}

func analyze(ctx context.Context, options terraform.Options) (terraform.Result, error) {
	return interruptibly(ctx, func() (terraform.Result, error) { return terraform.Analyze(options) })
}

// mend applies one edit at a time and reads the source again, since an edit moves the next one's place.
func (a *App) mend(ctx context.Context, options terraform.Options, fix fixOptions, filter doctor.Filter, result terraform.Result) (terraform.Result, []report.Attempt, error) {
	if result.Planned {
		return result, nil, errors.New("--fix edits source, and this is a plan; pass the folder of its source instead")
	}
	attempts, tried := []report.Attempt{}, map[string]bool{}
	for ctx.Err() == nil {
		findings := filter.Apply(&result.Result).Findings
		i := slices.IndexFunc(findings, func(f *checks.Finding) bool { return f.Source.Mechanical && a.wanted(f) && !tried[f.ID] })
		if i < 0 {
			break
		}
		tried[findings[i].ID] = true
		shown := a.present(findings[i])
		attempt := report.Attempt{Finding: shown.ID, Check: shown.Check, Title: "Edit " + shown.File, Outcome: report.Planned, Message: a.approve(ctx, fix, "Edit "+shown.File+" so? [y/N]", "y")}
		if attempt.Message == "" {
			attempt.Outcome, attempt.Message = journal.Applied, "To see what it does, run: terraform plan"
			err := result.Apply(findings[i])
			if err != nil {
				attempt.Outcome, attempt.Message = journal.Failed, text.Line(err.Error())
			} else if result, err = analyze(ctx, options); err != nil {
				return result, attempts, err
			}
		}
		a.show(func(page *report.Page) { page.Attempt(attempt) })
		attempts = append(attempts, attempt)
	}
	return result, attempts, nil
}
