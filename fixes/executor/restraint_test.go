package executor_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"

	"aksdoctor/fixes/journal"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/demo"
	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/doctor"
)

func restarts(world *demo.World) int {
	return len(slices.DeleteFunc(world.Writes(), func(write string) bool { return !strings.Contains(write, "/pods/") }))
}

// stuck makes AGIC's writes fail for an hour after any grant, so that a fix keeps waiting.
func stuck(world *demo.World) {
	world.Revoke(demo.AGICIdentity, world.Subnet("gateway").ID)
	world.GrantDelay, world.Pace = time.Hour, time.Second
	world.Sync()
}

func TestConsentDoesNotCoverALaterLoss(t *testing.T) {
	bubble(t, "healthy", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
		stuck(world)
		world.Remove(world.Ingress("blog", "blog"))
		time.AfterFunc(5*time.Second, func() { world.Change(func() { world.Remove(world.Ingress("shop", "api")) }) })
		expect(t, demotest.FixFirst(t.Context(), t, d), journal.Unverified, "did not list this loss: https://shop.example.com/api* goes")
		if restarts(world) != 1 {
			t.Errorf("wrote %v", world.Writes())
		}
	})
}

func TestAnApprovedLossDoesNotStopARepeat(t *testing.T) {
	bubble(t, "healthy", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
		stuck(world)
		world.GrantDelay = time.Minute
		world.Remove(world.Ingress("blog", "blog"))
		expect(t, demotest.FixFirst(t.Context(), t, d), journal.Fixed, "")
	})
}

func TestTheFirstRestartIsJudgedAfterASlowStep(t *testing.T) {
	bubble(t, "gateway-stopped", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
		time.AfterFunc(5*time.Second, func() {
			world.Change(func() { demo.Get[*networkingv1.Ingress](world, "blog", "blog").Spec.IngressClassName = nil })
		})
		expect(t, demotest.FixFirst(t.Context(), t, d), journal.Interrupted, "http://blog.example.com/ goes")
		if restarts(world) != 0 {
			t.Errorf("wrote %v", world.Writes())
		}
	})
}

func TestAFixThatCannotBeSeenIsUnverified(t *testing.T) {
	bubble(t, "healthy", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
		stuck(world)
		world.GrantDelay = 0
		world.Forbids = func(_, resource, _ string) bool { return resource == "ingresses" }
		started := time.Now()
		expect(t, demotest.FixFirst(t.Context(), t, d), journal.Unverified, "needs list on ingresses")
		if waited := time.Since(started); waited > time.Minute {
			t.Errorf("waited %s for a right that will not come", waited)
		}
	})
}

func TestVerificationAsksAzureLittle(t *testing.T) {
	bubble(t, "healthy", func(t *testing.T, world *demo.World, d *doctor.Doctor, intercept interceptor) {
		stuck(world)
		var requests atomic.Int32
		*intercept = func(r *http.Request) *http.Response {
			if !strings.HasPrefix(r.URL.Path, "/api") {
				requests.Add(1)
			}
			return nil
		}
		d.Executor.Timeout = 80 * time.Second
		expect(t, demotest.FixFirst(t.Context(), t, d), journal.Unverified, "")
		t.Logf("%d requests", requests.Load())
		if requests.Load() > 100 {
			t.Errorf("80 seconds took %d requests", requests.Load())
		}
	})
}

func TestUndoStopsAtADamagedNewestEntry(t *testing.T) {
	for _, damage := range []string{`{"id":`, `{"id":"newest"}`} {
		log, entries := releasedJournal(t, "gateway-never-created")
		path := filepath.Join(log.Dir, "newest.json")
		if err := os.WriteFile(path, []byte(damage), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := log.Last(entries[0].Cluster); err == nil || !strings.Contains(err.Error(), "newest.json") {
			t.Errorf("got %v", err)
		}
		older := entries[0].Started.Add(-time.Hour)
		if err := os.Chtimes(path, older, older); err != nil {
			t.Fatal(err)
		}
		if last, err := log.Last(entries[0].Cluster); err != nil || last.ID != entries[0].ID {
			t.Errorf("older damage hides the last fix: %v", err)
		}
	}
}

func TestUndoKeepsAPoolThatHasChanged(t *testing.T) {
	for words, change := range map[string]func(*arm.Pool){
		"grown to 3 nodes":     func(p *arm.Pool) { p.Count = 3 },
		"become a System pool": func(p *arm.Pool) { p.Mode = "System" },
		"autoscaler":           func(p *arm.Pool) { p.AutoScaling = true },
	} {
		bubble(t, "addon-tainted", func(t *testing.T, world *demo.World, d *doctor.Doctor, _ interceptor) {
			entry := demotest.FixFirst(t.Context(), t, d)
			change(&world.Cluster.Pools[1])
			expect(t, d.Executor.Undo(t.Context(), entry.Cluster, entry.ID, nil), journal.Refused, words)
		})
	}
}
