package cli_test

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/jstemmer/go-junit-report/v2/junit"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"aksdoctor/checks/all"
	"aksdoctor/fixes/executor"
	"aksdoctor/fixes/journal"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/cli"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/report"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic/agic"
)

// terminal runs several command lines against one world, which --demo cannot.
type terminal struct {
	t       *testing.T
	world   *demo.World
	journal journal.Journal
	// typed, if set, is what a person at a terminal answers.
	typed string
}

func open(t *testing.T, scenario string) *terminal {
	t.Helper()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	world, _ := demotest.Scenario(t, scenario)
	return &terminal{t: t, world: world, journal: journal.Journal{Dir: t.TempDir()}}
}

func (term *terminal) run(want cli.Exit, line string) string {
	term.t.Helper()
	var out, progress bytes.Buffer
	app := &cli.App{In: strings.NewReader(term.typed), Out: &out, Err: &progress, Interactive: term.typed != "", Dial: func(context string) (executor.Executor, error) {
		if context == "down" {
			return executor.Executor{}, errors.New("no route to it")
		}
		clients, err := demo.Connect(term.world, nil)
		return executor.Executor{Clients: clients, Journal: term.journal}, err
	}}
	if got := app.Run(term.t.Context(), strings.Fields(line)); got != want {
		term.t.Fatalf("%s: exit %d, want %d\n%s%s", line, got, want, &out, &progress)
	}
	if all := out.String() + progress.String(); strings.Contains(all, demo.Token) ||
		strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
		term.t.Errorf("%s: a token or a control character in %q", line, all)
	}
	return out.String()
}

func TestConsent(t *testing.T) {
	const all = "--allow-disruptive --only approuting-default-public"
	for _, c := range []struct {
		scenario, flags, typed string
		exit                   cli.Exit
		writes                 bool
	}{
		{"pools-wiped", "", "", cli.ExitFinding, false},
		{"pools-wiped", "--yes --dry-run", "", cli.ExitFinding, false},
		{"pools-wiped", "--yes", "", cli.ExitOK, true},
		{"pools-wiped", "", "n\n", cli.ExitFinding, false},
		{"pools-wiped", "", "Yes\r\n", cli.ExitOK, true},
		{"pools-wiped", "--yes --skip gateway-config-overwritten", "", cli.ExitOK, false},
		{"gateway-never-created", "--yes --only gateway-missing", "", cli.ExitFinding, false},
		{"gateway-stopped", "--yes", "", cli.ExitFinding, false},
		{"gateway-stopped", "--yes --allow-disruptive", "", cli.ExitOK, true},
		{"hand-made-route", "--yes --allow-disruptive", "", cli.ExitFinding, false},
		{"public-controller", "--yes --allow-disruptive", "", cli.ExitOK, false},
		{"public-controller", "--yes --only approuting-default-public", "", cli.ExitFinding, false},
		{"public-controller", all, "y\n", cli.ExitOK, false},
		{"public-controller", all, "aks-shop\n", cli.ExitOK, true},
		{"public-controller", all + " --yes --nginx-controller none", "", cli.ExitOK, true},
		{"reader-only", "--yes --fail-on never", "", cli.ExitFinding, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			term := open(t, c.scenario)
			term.typed = c.typed
			if out := term.run(c.exit, "--fix "+c.flags); (len(term.world.Writes()) > 0) != c.writes {
				t.Errorf("%s with %s wrote %v:\n%s", c.scenario, c.flags, term.world.Writes(), out)
			}
		})
	}
}

func TestAnUnattendedRunDoesNotRepeatAFutileFix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term := open(t, "healthy")
		term.world.Refuse(arm.Problem{Code: "AuthorizationFailed"})
		term.world.Pace = 100 * time.Hour // the new pod never starts
		term.run(cli.ExitFinding, "--fix --yes --timeout 5s")
		refuseAgain := func() int {
			term.world.Pace = 0
			term.world.StartAGIC()
			term.world.Refuse(arm.Problem{Code: "AuthorizationFailed"})
			return len(term.world.Writes())
		}
		writes := refuseAgain()
		if out := term.run(cli.ExitFinding, "--fix --yes"); len(term.world.Writes()) > writes || !strings.Contains(out, "did not help") {
			t.Errorf("wrote %v:\n%s", term.world.Writes(), out)
		}
		time.Sleep(time.Hour)
		term.run(cli.ExitOK, "--fix --yes")
	})
}

func TestEveryFormatShowsWhatBecameOfAFix(t *testing.T) {
	for _, format := range []string{"markdown", "junit", "sarif"} {
		for _, c := range []struct {
			scenario, words string
			exit            cli.Exit
		}{
			{"pools-wiped", "fixed: Restart AGIC", cli.ExitOK},
			{"reader-only", "Please run this for AKS cluster", cli.ExitFinding},
			{"gateway-stopped", "skipped: Start the gateway", cli.ExitFinding},
		} {
			synctest.Test(t, func(t *testing.T) {
				if out := open(t, c.scenario).run(c.exit, "--fix --yes -o "+format); !strings.Contains(out, c.words) {
					t.Errorf("%s as %s does not say %q:\n%s", c.scenario, format, c.words, out)
				}
			})
		}
	}
}

func TestANamespaceThatDoesNotExistIsAnError(t *testing.T) {
	term := open(t, "pools-wiped")
	term.run(cli.ExitUsage, "check -n shpo")
	term.run(cli.ExitUsage, "check -n Shop/x")
	term.run(cli.ExitFinding, "check -n shop")
}

func TestAnIdleIPIsNeverAttachedUnasked(t *testing.T) {
	term := open(t, "healthy")
	term.world.AddIP(demo.NodeGroup, "pip-reserved", "203.0.113.51")
	if out := term.run(cli.ExitFinding, "--fix --yes --allow-disruptive --only outbound-ip-unattached"); len(term.world.Writes()) > 0 || !strings.Contains(out, "add: --outbound-ip pip-reserved") {
		t.Errorf("wrote %v:\n%s", term.world.Writes(), out)
	}
}

func TestHistoryUndoAndAnApplyThatWouldRevert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term, source := open(t, "public-controller"), t.TempDir()
		const cluster = "resource \"azurerm_kubernetes_cluster\" \"main\" {\nname = \"aks-shop\"\nweb_app_routing {%s}\n}\n"
		if err := os.WriteFile(filepath.Join(source, "main.tf"), fmt.Appendf(nil, cluster, ""), 0o600); err != nil {
			t.Fatal(err)
		}
		fixed := term.run(cli.ExitOK, "--fix --yes --allow-disruptive --only approuting-default-public -o json")
		id := gjson.Get(fixed, "fixes.0.id").String()
		validate(t, fixed)
		if out := term.run(cli.ExitOK, "history") + term.run(cli.ExitOK, "history "+id); !strings.Contains(out, id+"  20") || !strings.Contains(out, "--nginx Internal") {
			t.Errorf("got:\n%s", out)
		}
		if out := term.run(cli.ExitFinding, "terraform --live --fail-on warning "+source); !strings.Contains(out, "would revert fix "+id) {
			t.Errorf("got:\n%s", out)
		}
		mended := t.TempDir()
		if err := os.WriteFile(filepath.Join(mended, "main.tf"), fmt.Appendf(nil, cluster, `default_nginx_controller = "Internal"`), 0o600); err != nil {
			t.Fatal(err)
		}
		if out := term.run(cli.ExitOK, "terraform --live --fail-on warning -o json "+mended); gjson.Get(out, `checks.#(id=="tf-reverts-fix").status`).String() != "passed" {
			t.Errorf("source that keeps the fix got:\n%s", out)
		}
		term.run(cli.ExitOK, "undo")
		if len(term.world.Writes()) != 1 {
			t.Error("undo wrote without consent")
		}
		term.run(cli.ExitOK, "undo --yes "+id)
		if term.world.Cluster.Ingress.AppRouting.Type() != arm.AnnotationControlled {
			t.Error("the type was not put back")
		}
		term.run(cli.ExitUsage, "undo --yes")
		term.run(cli.ExitOK, "terraform --live --fail-on warning "+source)
	})
}

func TestOneUnreachableClusterStopsNoOther(t *testing.T) {
	term, kubeconfig := open(t, "healthy"), filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(kubeconfig, []byte("contexts: [{name: down, context: {}}, {name: up, context: {}}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, format := range report.Formats {
		if out := term.run(cli.ExitUnknown, "check --all-contexts --kubeconfig "+kubeconfig+" -o "+string(format)); !strings.Contains(out, "no route to it") || !text.ContainsAny(out, "healthy", "gateway-missing") {
			t.Errorf("got:\n%s", out)
		}
	}
	term.run(cli.ExitUsage, "check --all-contexts=d* --kubeconfig "+kubeconfig)
}

var schema = sync.OnceValue(func() *jsonschema.Schema {
	return jsonschema.NewCompiler().MustCompile("../../docs/report.schema.json")
})

func validate(t *testing.T, encoded string) {
	t.Helper()
	decoded, err := jsonschema.UnmarshalJSON(strings.NewReader(encoded))
	if err == nil {
		err = schema().Validate(decoded)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestEveryFormatIsWellFormedWhateverTheClusterSays(t *testing.T) {
	const hostile = "\x1b[2J\u202e]]></failure>\"'`<img src=x>[a](b)\n# ```"
	for _, scenario := range demo.Names() {
		t.Run(scenario, func(t *testing.T) {
			term := open(t, scenario)
			w := term.world
			if ingress := w.Ingress("blog", "blog"); ingress != nil {
				ingress.Annotations[agic.AnnotationPrefix+"connection-drainig"] = hostile
			}
			if route := w.Custom(kube.HTTPRoutes, "blog", "blog"); route != nil {
				w.Set(route, "rules.0.backendRefs.0.name", strconv.Quote(hostile))
			}
			w.Warn(w.AddBalanced("iot", "web"+hostile, "", 80), "SyncLoadBalancerFailed", hostile)
			encoded := term.run(cli.ExitFinding, "check -o json")
			validate(t, encoded)
			term.run(cli.ExitFinding, "--fix --dry-run")
			term.run(cli.ExitFinding, "trace https://blog.example.com")

			var suites junit.Testsuites
			if err := xml.Unmarshal([]byte(term.run(cli.ExitFinding, "check -o junit")), &suites); err != nil || suites.Tests != len(all.Checks) || suites.Failures == 0 {
				t.Errorf("JUnit: %v, with %d tests and %d failures", err, suites.Tests, suites.Failures)
			}
			log, err := sarif.FromString(term.run(cli.ExitFinding, "check -o sarif"))
			if err != nil || log.Validate() != nil || int64(len(log.Runs[0].Results)) != gjson.Get(encoded, "findings.#").Int() {
				t.Errorf("SARIF: %v, %v", err, log.Validate())
			}
			prose := regexp.MustCompile("(?ms)^````.*?^````$|^```\\w*$.*?^```$").ReplaceAllString(term.run(cli.ExitFinding, "check -o markdown"), "")
			if text.ContainsAny(prose, "<img", "[a](b)", "\n# `") || !strings.Contains(prose, "## error: ") {
				t.Errorf("Markdown:\n%s", prose)
			}
		})
	}
}
