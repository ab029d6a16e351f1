// Package cli is the command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"aksdoctor/fixes/executor"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/text"
)

// Exit is an exit code. As an error it ends a command that has already said what there is to say.
type Exit int

// The exit codes.
const (
	ExitOK      Exit = 0
	ExitFinding Exit = 1 // a finding at or above --fail-on, or a fix that was refused, failed or is not verified
	ExitUsage   Exit = 2 // bad usage or input, or neither side could be reached
	ExitUnknown Exit = 3 // no such finding, but a check could not be made
)

func (e Exit) Error() string { return fmt.Sprintf("exit %d", int(e)) }

// App is the program with its streams.
type App struct {
	In       io.Reader
	Out, Err io.Writer
	// Interactive says that a person is at a terminal. Width is that of Out, or 0 in a pipe.
	Interactive bool
	Width       int
	// Plugin says that kubectl runs the program.
	Plugin bool
	// Dial, if set, stands in for the kubeconfig and the Azure sign-in.
	Dial func(context string) (executor.Executor, error)

	options
}

// Main runs the program and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	app := &App{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Plugin: strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-"),
		Interactive: term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))}
	app.Width, _, _ = term.GetSize(int(os.Stdout.Fd())) // a pipe has no width
	return int(app.Run(ctx, os.Args[1:]))
}

// Run runs one command line.
func (a *App) Run(ctx context.Context, args []string) Exit {
	a.options = options{}
	defer a.cleanUp()
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	err := root.ExecuteContext(ctx)
	if code, ok := errors.AsType[Exit](err); ok || err == nil {
		return code
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	a.say("aksdoctor: " + text.Block(err.Error()))
	return ExitUsage
}

// say writes progress or an error.
func (a *App) say(line string) { fmt.Fprintln(a.Err, line) }

func (a *App) rootCommand() *cobra.Command {
	var fix fixOptions
	root := &cobra.Command{
		Use:   "aksdoctor",
		Short: "Find out why traffic into or out of an AKS cluster is broken, and fix it",
		Long: "aksdoctor reads an AKS cluster and Azure together, names the root cause of broken traffic, and repairs it.\n" +
			"With no command it opens the session, or without a terminal runs check.",
		Example: "  aksdoctor --demo                 try it on a simulated cluster\n" +
			"  aksdoctor                        the session, on your current context\n" +
			"  aksdoctor --fix --dry-run        show what would be repaired\n" +
			"  aksdoctor trace https://shop.example.com/api",
		Version: version(), SilenceErrors: true, SilenceUsage: true, SuggestionsMinimumDistance: 2,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.validate(cmd.Root()) },
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0:
				return nil
			case slices.Contains(append(demo.Names(), "list"), args[0]):
				return fmt.Errorf("unknown command %q; to name a scenario, write --demo=%s", args[0], args[0])
			case len(cmd.SuggestionsFor(args[0])) > 0:
				return fmt.Errorf("unknown command %q; did you mean %q?", args[0], cmd.SuggestionsFor(args[0])[0])
			}
			return fmt.Errorf("unknown command %q; to list the commands, run: aksdoctor --help", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case fix.on:
				return a.fix(cmd.Context(), fix)
			case fix.yes || fix.dryRun || fix.disruptive:
				return errNeedsFix
			case a.Interactive && !cmd.Flags().Changed("output"):
				return a.session(cmd.Context())
			}
			return a.check(cmd.Context(), "")
		},
	}
	if a.Plugin {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl aksdoctor"}
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if name, unknown := strings.CutPrefix(err.Error(), "unknown flag: --"); unknown {
			for _, other := range append([]*cobra.Command{root}, root.Commands()...) {
				if other.Flags().Lookup(name) != nil {
					return fmt.Errorf("%w; it belongs to: %s --%s", err, other.CommandPath(), name)
				}
			}
		}
		return fmt.Errorf("%w; for the flags, run: %s --help", err, cmd.CommandPath())
	})
	a.globalFlags(root)
	a.reportFlags(root)
	fix.flags(root)
	root.Flags().BoolVar(&fix.disruptive, "allow-disruptive", false, "with --fix, also apply disruptive fixes")
	a.timeoutFlag(root)
	root.AddCommand(a.checkCommand(), a.traceCommand(), a.compareCommand(), a.terraformCommand(), a.snapshotCommand(), a.explainCommand(), a.historyCommand(), a.undoCommand(), a.mcpCommand(),
		&cobra.Command{Use: "version", Short: "Print the version", Args: arguments(0, 0), Run: func(*cobra.Command, []string) {
			fmt.Fprintln(a.Out, "aksdoctor version", version())
		}})
	// A command's help has its own flags. Those that all share stand once, in the root's.
	// A template would do too, but it keeps the linker from dropping a third of the program.
	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		cmd.InheritedFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
		if help(cmd, args); cmd != root {
			fmt.Fprintf(a.Out, "\nFor the flags that choose the cluster and the checks, run: %s --help\n", root.CommandPath())
		}
	})
	return root
}

func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"all-contexts", "demo"} {
			if flag := cmd.Flag(name); len(args) > most && flag != nil && flag.Changed && flag.Value.String() == flag.NoOptDefVal {
				return fmt.Errorf("a value for --%s needs an equals sign, as in: %s", name, text.Command("--"+name+"="+args[0]))
			}
		}
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %s; the usage is: %s", text.Count(len(args), "argument"), cmd.UseLine())
		}
		return nil
	}
}

// release is set when the archives are built.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
