package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"aksdoctor/internal/demo"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/kubeclient"
	"aksdoctor/internal/report"
	"aksdoctor/internal/text"
)

// fleetWidth keeps many clusters in one subscription well inside ARM's burst of 250 reads.
const fleetWidth = 6

func (a *App) checkFleet(ctx context.Context, pattern string) error {
	names, err := a.choices()
	if err != nil {
		return err
	}
	matches := text.Glob("", pattern)
	names = slices.DeleteFunc(names, func(name string) bool { return !matches.MatchString(name) })
	if len(names) == 0 {
		return fmt.Errorf("no context matches %q; to list them, run: kubectl config get-contexts", pattern)
	}
	a.kube.Plugins = kubeclient.NewPlugins(ctx) // many plugins cannot share the terminal's input
	defer a.kube.Plugins.Stop()
	go a.kube.Plugins.Relay(a.say)
	connect, err := a.connector()
	if err != nil {
		return err
	}
	fleet := report.Fleet{SchemaVersion: report.SchemaVersion, Clusters: make([]report.Member, len(names))}
	var group sync.WaitGroup
	slots := make(chan struct{}, fleetWidth)
	for i, name := range names {
		slots <- struct{}{}
		d, err := connect(name)
		group.Go(func() {
			defer func() { <-slots }()
			var diagnosis *doctor.Diagnosis
			if err == nil {
				diagnosis, err = d.Examine(ctx, doctor.Options{})
			}
			fleet.Clusters[i].Context = text.Line(name)
			if err != nil {
				fleet.Clusters[i].Error = text.Squeeze(err)
			} else {
				fleet.Clusters[i].Report = a.report(diagnosis)
			}
		})
	}
	group.Wait()
	return cmp.Or(ctx.Err(), a.output().WriteFleet(fleet), error(a.fleetVerdict(fleet)))
}

// choices lists the contexts, or under --demo the scenarios.
func (a *App) choices() ([]string, error) {
	if a.demo != "" {
		return demo.Names(), nil
	}
	return a.kube.Contexts()
}

func (a *App) fleetVerdict(fleet report.Fleet) Exit {
	verdict, reached := ExitOK, false
	for _, member := range fleet.Clusters {
		own := ExitUnknown
		if member.Report != nil {
			own, reached = a.verdict(member.Report), true
		}
		if verdict != ExitFinding && own != ExitOK {
			verdict = own
		}
	}
	if !reached {
		return ExitUsage
	}
	return verdict
}
