package docs_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/fixes/journal"
	"aksdoctor/internal/cli"
	"aksdoctor/internal/report"
)

var update = flag.Bool("update", false, "rewrite the generated pages")

func current(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Errorf("%s is out of date (%v); run: make docs", path, err)
	}
}

func TestTheCheckReferenceIsCurrent(t *testing.T) {
	escape := strings.NewReplacer("<", "&lt;", "*", `\*`).Replace
	var page strings.Builder
	page.WriteString("# Checks\n\nGenerated from the registry by `make docs`. `aksdoctor explain CHECK` prints the same.\n\n| Check | Passes when |\n|---|---|\n")
	for _, doc := range cli.Docs() {
		fmt.Fprintf(&page, "| [`%[1]s`](#%[1]s) | %s |\n", doc.ID, doc.Title)
	}
	for _, doc := range cli.Docs() {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n- **Reads:** %s\n- **Fix:** %s\n", doc.ID, escape(doc.Means), escape(doc.Reads), escape(doc.Fix))
	}
	current(t, "checks.md", page.String())
}

func enum[S ~string](values ...S) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, string(value))
	}
	return schema
}

func TestTheSchemaIsCurrent(t *testing.T) {
	schema, err := jsonschema.For[report.Report](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[checks.Status]():   enum(checks.Passed, checks.Failed, checks.Skipped, checks.Unknown, checks.UnderWay),
		reflect.TypeFor[checks.Severity](): enum(checks.Error, checks.Warning, checks.Info),
		reflect.TypeFor[fixes.Risk]():      enum(fixes.Safe, fixes.Disruptive),
		reflect.TypeFor[journal.Outcome](): enum(report.Planned, report.Skipped, journal.Refused, journal.Unneeded, journal.Fixed, journal.Applied,
			journal.Unverified, journal.Waiting, journal.Interrupted, journal.Failed),
	}})
	if err != nil {
		t.Fatal(err)
	}
	var open func(*jsonschema.Schema)
	open = func(s *jsonschema.Schema) { // later releases may add fields, and none writes null
		if s != nil {
			s.AdditionalProperties = nil
			if len(s.Types) == 2 {
				s.Type, s.Types = s.Types[1], nil
			}
			open(s.Items)
			for _, property := range s.Properties {
				open(property)
			}
		}
	}
	open(schema)
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "aksdoctor report"
	schema.Properties["schemaVersion"].Const = new(any(report.SchemaVersion))
	encoded, err := json.MarshalIndent(schema, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	current(t, "report.schema.json", string(encoded)+"\n")
}
