package doctor

import (
	"time"

	"aksdoctor/internal/snapshot"
)

// remember adds a diagnosis to the history. One of a single namespace, or with the API server away, would hide changes.
func (d *Doctor) remember(s *snapshot.Snapshot) {
	if s.Intent.Namespace == "" && s.Ingresses.OK() {
		d.History.Keep(s.TakenAt, s.Save)
	}
}

// Moved is what changed between two readings.
type Moved struct {
	After, By time.Time
	Changes   []Change
}

// Between compares two diagnoses of one cluster.
func Between(before, after *Diagnosis) Moved {
	return Moved{before.TakenAt, after.TakenAt, Changes(before, after)}
}

// Past lists what the history says has changed up to a diagnosis, newest first.
func (d *Doctor) Past(after *Diagnosis) []Moved {
	const mostSnapshots = 48
	var all []Moved
	for _, kept := range d.History.History() {
		if len(all) == mostSnapshots || !kept.TakenAt.Before(after.TakenAt.Truncate(time.Second)) {
			continue
		}
		if s, err := snapshot.Load(kept.Path); err == nil { // a damaged one only widens the next step
			if before := Diagnose(s, d.Filter); before.Identity().Is(after.Identity()) {
				all, after = append(all, Between(before, after)), before
			}
		}
	}
	return all
}
