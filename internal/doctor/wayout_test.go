package doctor_test

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"aksdoctor/checks"
	"aksdoctor/fixes/journal"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/collect"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/state"
)

func TestAnUnreachableAPIServerIsExplainedByTheRememberedCluster(t *testing.T) {
	for want, change := range map[string]func(*arm.Cluster){
		"which is private":             func(c *arm.Cluster) { c.APIServer.Private = true },
		"admits only 198.51.100.0/28":  func(c *arm.Cluster) { c.APIServer.AuthorizedRanges = []string{"198.51.100.0/28"} },
		"since the cluster is stopped": func(c *arm.Cluster) { c.Power.Code = "Stopped" },
		"":                             func(*arm.Cluster) {},
	} {
		w, isCutOff := demo.New(), false
		d := demotest.Doctor(t, demotest.Transport(func(r *http.Request) (*http.Response, error) {
			if isCutOff && strings.HasPrefix(r.URL.Path, "/api") {
				return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("i/o timeout")}
			}
			return w.RoundTrip(r)
		}), snapshot.Intent{})
		d.Source.(*collect.Collector).Memory = state.Cluster{Dir: t.TempDir()}
		demotest.Examine(t, d)

		change(w.Cluster)
		isCutOff = true
		got := demotest.Examine(t, d)
		i := slices.IndexFunc(got.Findings, func(f *checks.Finding) bool { return f.Check == "cluster-api-unreachable" })
		if want == "" && i >= 0 || want != "" && (i < 0 || !strings.Contains(got.Findings[i].Summary, want)) {
			t.Errorf("want %q in:\n%s", want, demotest.Describe(got))
		}
	}
}

func TestChangesOnTheWayOut(t *testing.T) {
	w, _ := demotest.Scenario(t, "zone-unlinked")
	d := demotest.Doctor(t, w, snapshot.Intent{})
	before := demotest.Examine(t, d)
	w.AddIP(demo.HubGroup, "pip-firewall-1", "203.0.113.22")
	w.Hub.AKS.Names = append(w.Hub.AKS.Names, "new.example.com")
	w.Delete(demo.BlobZone.Child("virtualNetworkLinks", "vnet-hub"))

	var got []string
	for _, change := range doctor.Changes(before, demotest.Examine(t, d)) {
		got = append(got, change.What+": "+strings.TrimPrefix(change.After, change.Before))
	}
	for _, want := range []string{"Egress addresses of subnet nodes: 203.0.113.20 203.0.113.22", "new.example.com", "blob.core.windows.net to vnet-hub: "} {
		if len(got) != 3 || !strings.Contains(strings.Join(got, "\n"), want) {
			t.Errorf("want three changes, one with %q: %q", want, got)
		}
	}
}

func TestFixesOnTheWayOutCanBeUndone(t *testing.T) {
	for _, scenario := range []string{"zone-unlinked", "egress-unauthorized", "nsg-blocks"} {
		synctest.Test(t, func(t *testing.T) {
			w, intent := demotest.Scenario(t, scenario)
			d := demotest.Doctor(t, w, intent)
			before := demotest.Examine(t, d)
			entry := demotest.FixFirst(t.Context(), t, d)
			undone := d.Executor.Undo(t.Context(), before.Identity(), entry.ID, nil)
			if entry.Outcome != journal.Fixed || !undone.Outcome.Good() {
				t.Fatalf("%s: the fix says %q, and its undo %q", scenario, entry.Message, undone.Message)
			}
			after := demotest.Examine(t, d)
			isFinding := func(c doctor.Change) bool { return strings.HasPrefix(c.What, "Finding") }
			if left := slices.DeleteFunc(doctor.Changes(before, after), isFinding); len(left) > 0 ||
				!slices.Equal(before.Cluster.Value.APIServer.AuthorizedRanges, after.Cluster.Value.APIServer.AuthorizedRanges) {
				t.Errorf("%s: left after the undo: %v, and ranges %v", scenario, left, after.Cluster.Value.APIServer.AuthorizedRanges)
			}
		})
	}
}

func TestALinkThatWasChangedSinceIsNotUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, intent := demotest.Scenario(t, "zone-unlinked")
		d := demotest.Doctor(t, w, intent)
		entry := demotest.FixFirst(t.Context(), t, d)
		link := &arm.NetworkLink{Resource: arm.Resource{ID: demo.BlobZone.Child("virtualNetworkLinks", "aksdoctor-vnet-shop")}}
		link.VNet.ID = w.Hub.VNet.ID
		w.Put(link.ID, link)
		if undone := d.Executor.Undo(t.Context(), entry.Cluster, entry.ID, nil); undone.Outcome != journal.Refused || len(w.Writes()) != 1 {
			t.Errorf("the undo says %q, and the writes are %v", undone.Message, w.Writes())
		}
	})
}
