package report

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/jstemmer/go-junit-report/v2/junit"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"aksdoctor/checks"
	"aksdoctor/internal/text"
)

func plain(f Finding) string {
	var page Page
	page.Headline(f)
	page.Finding(f)
	return ansi.Strip(page.String())
}

// junit writes a suite for each report and a case for each check. An unknown check is an error, not a pass.
func (o Output) junit(fleet Fleet) error {
	suites := junit.Testsuites{Name: "aksdoctor"}
	for i, member := range fleet.Clusters {
		suite := junit.Testsuite{Name: member.Context, ID: i, Time: "0"}
		if member.Report == nil {
			suite.AddTestcase(junit.Testcase{Name: "read", Classname: "aksdoctor", Error: &junit.Result{Message: member.Error}})
		} else {
			for _, check := range member.Report.Checks {
				suite.AddTestcase(o.testcase(member.Report, check))
			}
			for _, attempt := range member.Report.Fixes {
				suite.AddTestcase(attemptCase(attempt))
			}
		}
		suites.AddSuite(suite)
	}
	return suites.WriteXML(o.Writer)
}

func attemptCase(a Attempt) junit.Testcase {
	test := junit.Testcase{Name: a.Check + ": " + a.Title, Classname: "aksdoctor.fix"}
	result := &junit.Result{Message: a.Message, Type: string(a.Outcome), Data: a.String()}
	switch {
	case a.Failed():
		test.Failure = result
	case !a.Started():
		test.Skipped = result
	default:
		test.SystemOut = &junit.Output{Data: a.String()}
	}
	return test
}

func (o Output) testcase(r *Report, check Check) junit.Testcase {
	test := junit.Testcase{Name: check.ID, Classname: "aksdoctor"}
	var details strings.Builder
	for _, f := range r.Findings {
		if f.Check != check.ID {
			continue
		}
		details.WriteString(plain(f))
		if test.Failure == nil && o.FailOn != "" && f.Severity.Rank() >= o.FailOn.Rank() {
			test.Failure = &junit.Result{Message: f.Summary, Type: string(f.Severity)}
		}
	}
	switch {
	case test.Failure != nil:
		test.Failure.Data = details.String()
		return test
	case check.Reason != "":
		test.Error = &junit.Result{Message: check.Reason, Type: string(checks.Unknown)}
	case check.Status == checks.Skipped:
		test.Skipped = &junit.Result{Message: "does not apply"}
	case check.Status == checks.UnderWay:
		test.Skipped = &junit.Result{Message: "under way"}
	}
	if details.Len() > 0 {
		test.SystemOut = &junit.Output{Data: details.String()}
	}
	return test
}

var levels = map[checks.Severity]string{checks.Error: "error", checks.Warning: "warning", checks.Info: "note"}

// literal escapes what SARIF reads as a link in a message.
var literal = strings.NewReplacer("[", `\[`, "]", `\]`).Replace

func (o Output) sarif(fleet Fleet) error {
	log := sarif.NewReport()
	for _, member := range fleet.Clusters {
		run := sarif.NewRun().WithTool(sarif.NewTool().WithDriver(sarif.NewToolComponent().WithName("aksdoctor")))
		invocation := sarif.NewInvocation().WithExecutionSuccessful(member.Report != nil && !member.Report.Incomplete())
		notify := func(level, words string) {
			invocation.AddToolExecutionNotification(sarif.NewNotification().WithLevel(level).WithMessage(sarif.NewTextMessage(literal(words))))
		}
		log.AddRun(run.AddInvocation(invocation))
		if member.Report == nil {
			notify("warning", member.Context+": "+member.Error)
			continue
		}
		for _, check := range member.Report.Checks {
			run.AddRule(check.ID).WithDescription(check.doc.Title).WithFullDescription(sarif.NewMultiformatMessageString().WithText(check.doc.Means))
			if check.Reason != "" {
				notify("warning", check.ID+" was not checked: "+check.Reason)
			}
		}
		for _, attempt := range member.Report.Fixes {
			notify(text.If(attempt.Failed(), "error", "note"), "Fix of "+attempt.Check+" "+attempt.String())
		}
		for _, f := range member.Report.Findings {
			run.CreateResultForRule(f.Check).WithLevel(levels[f.Severity]).WithMessage(sarif.NewTextMessage(literal(plain(f)))).
				WithPartialFingerprints(map[string]string{"aksdoctor/v1": f.ID}).AddLocation(location(f))
		}
	}
	return o.JSON(log)
}

func location(f Finding) *sarif.Location {
	where := sarif.NewLocation().AddLogicalLocation(sarif.NewLogicalLocation().WithFullyQualifiedName(f.Resource).WithKind("resource"))
	if f.File != "" {
		uri := url.URL{Path: filepath.ToSlash(f.File)}
		where.WithPhysicalLocation(sarif.NewPhysicalLocation().WithArtifactLocation(sarif.NewSimpleArtifactLocation(uri.String())).
			WithRegion(sarif.NewRegion().WithStartLine(max(f.Line, 1))))
	}
	return where
}
