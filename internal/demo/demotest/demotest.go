// Package demotest connects tests to the simulator through the real clients.
package demotest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"aksdoctor/fixes/executor"
	"aksdoctor/fixes/journal"
	"aksdoctor/internal/collect"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/snapshot"
)

// Doctor returns a doctor for a World, or for a transport that wraps one, with a journal of its own.
func Doctor(tb testing.TB, transport http.RoundTripper, intent snapshot.Intent) *doctor.Doctor {
	tb.Helper()
	clients, err := demo.Connect(transport, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return &doctor.Doctor{Source: &collect.Collector{Kube: clients.Kube, Azure: clients.Azure, Intent: intent}, Health: time.Minute,
		Filter: doctor.Filter{Namespace: intent.Namespace}, Portal: "portal.azure.com", Simulated: true,
		Executor: executor.Executor{Clients: clients, Journal: journal.Journal{Dir: tb.TempDir()}}}
}

// Scenario builds a scenario, and returns what the person wants in it.
func Scenario(tb testing.TB, name string) (*demo.World, snapshot.Intent) {
	tb.Helper()
	scenario, err := demo.Find(name)
	if err != nil {
		tb.Fatal(err)
	}
	return scenario.World(), snapshot.Intent{OutboundIP: scenario.OutboundIP}
}

// Examine diagnoses, and fails the test if neither side answers.
func Examine(tb testing.TB, d *doctor.Doctor) *doctor.Diagnosis {
	tb.Helper()
	diagnosis, err := d.Examine(tb.Context(), doctor.Options{})
	if err != nil {
		tb.Fatal(err)
	}
	return diagnosis
}

// FixFirst applies the fix of the first root cause.
func FixFirst(ctx context.Context, tb testing.TB, d *doctor.Doctor) journal.Entry {
	tb.Helper()
	diagnosis := Examine(tb, d)
	if len(diagnosis.Findings) == 0 || diagnosis.Findings[0].Fix == nil {
		tb.Fatalf("there is no fix to apply in:\n%s", Describe(diagnosis))
	}
	return d.Fix(ctx, diagnosis, diagnosis.Findings[0], diagnosis.Findings[0].Fix, doctor.Watcher{})
}

// Describe lists the findings and the unknown checks, for a failure message.
func Describe(d *doctor.Diagnosis) string {
	var lines []string
	for _, f := range d.Findings {
		lines = append(lines, fmt.Sprintf("  %s %s %s (caused by %q): %s", f.ID, f.Severity, f.Check, f.CausedBy, f.Summary))
	}
	for _, outcome := range d.Outcomes {
		if outcome.Reason != "" {
			lines = append(lines, "  unknown "+outcome.ID+": "+outcome.Reason)
		}
	}
	return strings.Join(lines, "\n")
}

// Transport is a function as an http.RoundTripper.
type Transport func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// Refusal is a refusal in the words of the side that was asked.
func Refusal(r *http.Request, status int, code string) *http.Response {
	body := demo.ARMRefusal(code, "simulated")
	if strings.HasPrefix(r.URL.Path, "/api") {
		body = demo.KubeRefusal(status)
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body)), Request: r}
}
