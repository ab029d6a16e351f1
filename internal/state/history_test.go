package state_test

import (
	"os"
	"testing"
	"time"

	"aksdoctor/internal/state"
)

func TestTheHistoryIsHourlyAndBounded(t *testing.T) {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for size, want := range map[int64]int{1: 4, 30 << 20: 2} {
		cluster := state.Cluster{Dir: t.TempDir()}
		save := func(path string, _ bool) error {
			if err := os.WriteFile(path, nil, 0o600); err != nil {
				return err
			}
			return os.Truncate(path, size)
		}
		// The first grows too old, and the one at 400.5 hours comes too soon.
		for _, hours := range []float64{0, 376, 399, 400, 400.5, 401} {
			cluster.Keep(start.Add(time.Duration(hours*float64(time.Hour))), save)
		}
		if got := cluster.History(); len(got) != want || got[0].TakenAt != start.Add(401*time.Hour) {
			t.Errorf("with %d bytes each, got %v", size, got)
		}
		if kept, _ := cluster.Before(start.Add(400*time.Hour + time.Minute)); kept.TakenAt != start.Add(400*time.Hour) {
			t.Errorf("got %v", kept)
		}
	}
}
