package snapshot_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/tidwall/gjson"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/snapshot"
)

// The files in testdata/v1 were written by commit 03c6a31, and must never be written anew.
// every-field.snapshot has made-up values in every field. The others are faults of the simulated shop,
// and root-causes.txt lists what that commit found in them.

func releasedFiles(t *testing.T) map[string]*snapshot.Snapshot {
	t.Helper()
	paths, _ := filepath.Glob("testdata/v1/*.snapshot")
	if len(paths) == 0 {
		t.Fatal("the released snapshots are gone")
	}
	files := map[string]*snapshot.Snapshot{}
	for _, path := range paths {
		s, err := snapshot.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		files[strings.TrimSuffix(filepath.Base(path), ".snapshot")] = s
	}
	return files
}

func TestAReleasedSnapshotGivesTheSameRootCauses(t *testing.T) {
	released, err := os.ReadFile("testdata/v1/root-causes.txt")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for name, s := range releasedFiles(t) {
		for _, f := range doctor.Diagnose(s, doctor.Filter{}).Findings {
			if f.CausedBy == "" && name != "every-field" {
				got = append(got, fmt.Sprintln(name, f.ID, f.Severity, f.Check))
			}
		}
	}
	want := slices.Sorted(strings.Lines(strings.ReplaceAll(string(released), "\r", "")))
	slices.Sort(got)
	if diff := udiff.Unified("released", "now", strings.Join(want, ""), strings.Join(got, "")); diff != "" {
		t.Error(diff)
	}
}

func TestAReleasedSnapshotOpensWhole(t *testing.T) {
	for name, s := range releasedFiles(t) {
		packed, err := os.Open("testdata/v1/" + name + ".snapshot")
		if err != nil {
			t.Fatal(err)
		}
		reader, _ := gzip.NewReader(packed)
		content, _ := io.ReadAll(reader)
		packed.Close()

		kept := leaves("", gjson.GetBytes(unpacked(t, s), "snapshot"))
		for path, value := range leaves("", gjson.GetBytes(content, "snapshot")) {
			isEmpty := value == `""` || value == "null"
			if kept[path] != value && (!isEmpty || kept[path] != "") {
				t.Errorf("%s: %s was %s, and is %q", name, path, value, kept[path])
			}
		}
	}
}

// leaves maps the path of each plain value in some JSON to that value.
func leaves(at string, value gjson.Result) map[string]string {
	if !value.IsObject() && !value.IsArray() {
		return map[string]string{at: value.Raw}
	}
	all := map[string]string{}
	value.ForEach(func(key, member gjson.Result) bool {
		maps.Copy(all, leaves(at+"/"+key.String(), member))
		return true
	})
	return all
}
