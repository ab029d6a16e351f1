package cli

import (
	"cmp"
	"context"
	"errors"

	"aksdoctor/internal/demo"
	"aksdoctor/internal/kubeclient"
	"aksdoctor/internal/text"
	"aksdoctor/tui"
)

func (a *App) session(ctx context.Context) error {
	if a.debug {
		return errors.New("--debug would write over the session's screen; use it with a command, as in: aksdoctor check --debug")
	}
	a.kube.Plugins = kubeclient.NewPlugins(ctx)
	defer a.kube.Plugins.Stop()
	connect, err := a.connector()
	if err != nil {
		return err
	}
	options := tui.Options{Name: cmp.Or(a.demo, a.kube.Context), SignIn: a.kube.Plugins.Said}
	if options.Doctor, err = connect(options.Name); err != nil {
		return err
	}
	if a.from == "" && a.target.Name == "" {
		options.Open = connect
		names, _ := a.choices() // inside a cluster there are none
		for _, name := range names {
			scenario, _ := demo.Find(name)
			options.Choices = append(options.Choices, tui.Choice{Name: name, About: text.If(a.demo != "", scenario.About, "")})
		}
	}
	unfinished, err := tui.Run(ctx, options, a.In, a.Out)
	if unfinished != nil {
		return cmp.Or(err, a.conclude(*unfinished))
	}
	return err
}
