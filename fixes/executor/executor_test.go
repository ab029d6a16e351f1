package executor_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/sjson"

	"aksdoctor/fixes/journal"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/doctor"
	"aksdoctor/internal/rbac"
)

// bubble runs a test on a scenario in simulated time. intercept, if it answers, stands in for the world.
func bubble(t *testing.T, scenario string, test func(*testing.T, *demo.World, *doctor.Doctor, *func(*http.Request) *http.Response)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		world, intent := demotest.Scenario(t, scenario)
		world.Pace = 20 * time.Second
		intercept := func(*http.Request) *http.Response { return nil }
		test(t, world, demotest.Doctor(t, demotest.Transport(func(r *http.Request) (*http.Response, error) {
			if response := intercept(r); response != nil {
				return response, nil
			}
			return world.RoundTrip(r)
		}), intent), &intercept)
	})
}

type interceptor = *func(*http.Request) *http.Response

func expect(t *testing.T, entry journal.Entry, outcome journal.Outcome, words string) {
	t.Helper()
	if entry.Outcome != outcome || !strings.Contains(entry.Message, words) {
		t.Fatalf("ended as %s: %s\nwant %s: …%s…", entry.Outcome, entry.Message, outcome, words)
	}
}

func isClusterPut(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "aks-shop")
}

func TestUnknownClusterFieldsSurviveAnUpdate(t *testing.T) {
	bubble(t, "public-controller", func(t *testing.T, world *demo.World, d *doctor.Doctor, intercept interceptor) {
		world.ClusterExtra = `{"properties":{"futureProfile":{"big":12345678901234567,"list":[null,"x"]},"addonProfiles":{"OMSAgent":{"enabled":true}}}}`
		before, err := d.Executor.Azure.Raw(t.Context(), world.Cluster.ID)
		if err != nil {
			t.Fatal(err)
		}
		var sent []byte
		*intercept = func(r *http.Request) *http.Response {
			if isClusterPut(r) {
				sent, _ = io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(sent))
			}
			return nil
		}
		expect(t, demotest.FixFirst(t.Context(), t, d), journal.Fixed, "")
		want, _ := sjson.DeleteBytes(before, "properties.networkProfile.loadBalancerProfile.effectiveOutboundIPs")
		want, _ = sjson.SetBytes(want, "properties.ingressProfile.webAppRouting.nginx.defaultIngressControllerType", "Internal")
		if !bytes.Equal(sent, want) || !bytes.Contains(sent, []byte("futureProfile")) {
			t.Errorf("sent:\n%s\nwant:\n%s", sent, want)
		}
	})
}

func TestARefusedUpdateLeavesNothingHalfDone(t *testing.T) {
	for status, code := range map[int]string{http.StatusPreconditionFailed: "PreconditionFailed", http.StatusConflict: "OperationNotAllowed"} {
		bubble(t, "outbound-ip", func(t *testing.T, world *demo.World, d *doctor.Doctor, intercept interceptor) {
			assignments := len(world.Assignments)
			*intercept = func(r *http.Request) *http.Response {
				if isClusterPut(r) {
					return demotest.Refusal(r, status, code)
				}
				return nil
			}
			expect(t, demotest.FixFirst(t.Context(), t, d), journal.Failed, "Nothing is left changed")
			if len(world.Assignments) != assignments || len(world.Cluster.Network.LoadBalancer.Owned()) > 0 {
				t.Errorf("after a %d, these stand: %v", status, world.Writes())
			}
		})
	}
}

func TestAnUpdateKeepsAChangeMadeMeanwhile(t *testing.T) {
	bubble(t, "public-controller", func(t *testing.T, world *demo.World, d *doctor.Doctor, intercept interceptor) {
		*intercept = func(r *http.Request) *http.Response {
			if isClusterPut(r) && world.Cluster.Pools[1].Count == 1 {
				world.Cluster.Pools[1].Count, world.Cluster.ETag = 7, "someone-else"
			}
			return nil
		}
		expect(t, demotest.FixFirst(t.Context(), t, d), journal.Fixed, "")
		if world.Cluster.Pools[1].Count != 7 {
			t.Error("the other change was overwritten")
		}
	})
}

func TestPreflightWritesNothing(t *testing.T) {
	for words, c := range map[string]struct {
		scenario string
		hinder   func(*demo.World)
	}{
		"roleAssignments/write": {"gateway-never-created", func(w *demo.World) { w.Caller.NotActions = []string{"Microsoft.Authorization/*/Write"} }},
		"delete on pods":        {"gateway-never-created", func(w *demo.World) { w.Forbids = func(verb, _, _ string) bool { return verb == "delete" } }},
		"join/action":           {"outbound-ip", func(w *demo.World) { w.Caller.NotActions = []string{rbac.JoinPublicIP} }},
		"is busy (Upgrading)":   {"outbound-ip", func(w *demo.World) { w.Cluster.Pools[1].State = "Upgrading" }},
		"is busy (Scaling)":     {"public-controller", func(w *demo.World) { w.Cluster.Pools[1].State = "Scaling" }},
		`lock "keep"`: {"public-controller", func(w *demo.World) {
			w.Locks = []arm.Lock{{Resource: arm.Resource{ID: "/lock", Name: "keep"}}}
			w.Locks[0].Properties.Level = "ReadOnly"
		}},
	} {
		bubble(t, c.scenario, func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
			c.hinder(world)
			entry := demotest.FixFirst(t.Context(), t, d)
			expect(t, entry, journal.Refused, words)
			if entries, _ := d.Executor.Journal.Entries(); len(world.Writes())+len(entries) > 0 || strings.Contains(entry.Message, "you lack") != strings.Contains(entry.Request, "az ") {
				t.Errorf("%s: wrote %v, with request %q", words, world.Writes(), entry.Request)
			}
		})
	}
}

func TestAPlanThatHasGrownRiskierIsRefused(t *testing.T) {
	bubble(t, "pools-wiped", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
		before := demotest.Examine(t, d)
		world.Overwrite("10.50.0.4")
		expect(t, d.Fix(t.Context(), before, before.Findings[0], before.Findings[0].Fix, doctor.Watcher{}), journal.Refused, "has changed since the plan")
	})
}

func TestASlowGrantIsWaitedFor(t *testing.T) {
	for delay, outcome := range map[time.Duration]journal.Outcome{8 * time.Minute: journal.Fixed, 2 * time.Hour: journal.Unverified} {
		bubble(t, "gateway-never-created", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
			world.GrantDelay, world.Pace = delay, time.Second
			entry := demotest.FixFirst(t.Context(), t, d)
			expect(t, entry, outcome, "")
			if len(entry.Steps) < 4 || len(entry.Steps) > 12 {
				t.Errorf("AGIC was restarted %d times", len(entry.Steps)-1)
			}
		})
	}
}

func TestAnInterruptedUpdateIsPickedUp(t *testing.T) {
	bubble(t, "public-controller", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
		ctx, interrupt := context.WithCancel(t.Context())
		time.AfterFunc(5*time.Second, interrupt)
		expect(t, demotest.FixFirst(ctx, t, d), journal.Waiting, "Azure carries on")
		resumed, err := d.Executor.Resume(t.Context(), demotest.Examine(t, d).Identity(), nil)
		if err != nil || len(resumed) != 1 || len(world.Writes()) != 1 {
			t.Fatal(err, resumed, world.Writes())
		}
		expect(t, resumed[0], journal.Applied, "")
	})
}

func TestUndoBringsTheFaultBack(t *testing.T) {
	for _, scenario := range []string{"gateway-never-created", "pod-tainted", "addon-tainted", "public-controller", "outbound-ip", "service-pending"} {
		bubble(t, scenario, func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
			others, pools := slices.Clone(world.Assignments), len(world.Cluster.Pools)
			entry := demotest.FixFirst(t.Context(), t, d)
			expect(t, entry, journal.Fixed, "")
			expect(t, d.Executor.Undo(t.Context(), entry.Cluster, entry.ID, nil), journal.Applied, "")
			if !slices.Equal(world.Assignments, others) || len(world.Cluster.Pools) != pools || len(world.AGIC().Spec.Template.Spec.Tolerations) > 0 ||
				world.Cluster.Ingress.AppRouting.Type() != arm.AnnotationControlled || len(world.Cluster.Network.LoadBalancer.Owned()) > 0 != (scenario == "service-pending") {
				t.Errorf("%s: not as before, after %v", scenario, world.Writes())
			}
			expect(t, d.Executor.Undo(t.Context(), entry.Cluster, entry.ID, nil), journal.Refused, "undone already")
		})
	}
}

func TestUndoLeavesAGrantThatSomeoneElseMade(t *testing.T) {
	bubble(t, "service-pending", func(t *testing.T, world *demo.World, d *doctor.Doctor, intercept interceptor) {
		*intercept = func(r *http.Request) *http.Response {
			if r.Method == http.MethodPut {
				world.Grant(demo.ClusterIdentity, rbac.NetworkContributor, world.Cluster.Network.LoadBalancer.Owned()[0])
			}
			return nil
		}
		entry := demotest.FixFirst(t.Context(), t, d)
		expect(t, d.Executor.Undo(t.Context(), entry.Cluster, entry.ID, nil), journal.Refused, "no step that can be undone")
	})
}

func TestEachControllerTypeCanBePicked(t *testing.T) {
	for i, want := range []arm.ControllerType{arm.Internal, arm.External, arm.None} {
		bubble(t, "public-controller", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
			before := demotest.Examine(t, d)
			entry := d.Fix(t.Context(), before, before.Findings[0], before.Findings[0].Fix.Choices[i], doctor.Watcher{})
			if left := len(demotest.Examine(t, d).Nginx.Value); !entry.Outcome.Good() || world.Cluster.Ingress.AppRouting.Type() != want || (left == 0) != (want == arm.None) {
				t.Errorf("%s ended as %s (%s), with %d controllers", want, entry.Outcome, entry.Message, left)
			}
		})
	}
}

func TestADamagedEntryHidesNoOther(t *testing.T) {
	log := journal.Journal{Dir: t.TempDir()}
	if err := errors.Join(os.CopyFS(log.Dir, os.DirFS("testdata/journal-v1/undone")), os.WriteFile(filepath.Join(log.Dir, "torn.json"), []byte(`{"id":`), 0o600)); err != nil {
		t.Fatal(err)
	}
	if entries, err := log.Entries(); len(entries) == 0 || err == nil || !strings.Contains(err.Error(), "torn.json") {
		t.Errorf("%d entries, and %v", len(entries), err)
	}
}
