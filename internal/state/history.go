package state

import (
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The bounds on one cluster's history.
const (
	keepEvery = time.Hour
	keepFor   = 14 * 24 * time.Hour
	keepBytes = 64 << 20
)

const historyName = "20060102T150405Z.snapshot"

// Kept is a snapshot in the history.
type Kept struct {
	Path    string
	TakenAt time.Time
	size    int64
}

// History lists the cluster's snapshots, newest first.
func (c Cluster) History() []Kept {
	if c.Dir == "" {
		return nil
	}
	var all []Kept
	entries, _ := os.ReadDir(c.Dir) // there may be none yet
	for _, entry := range slices.Backward(entries) {
		at, err := time.Parse(historyName, entry.Name())
		if info, gone := entry.Info(); err == nil && gone == nil {
			all = append(all, Kept{filepath.Join(c.Dir, entry.Name()), at, info.Size()})
		}
	}
	return all
}

// Keep saves a snapshot if one is due, and removes those that are past the bounds. A failure costs only that.
func (c Cluster) Keep(now time.Time, save func(path string, replace bool) error) {
	isRecent := func(kept Kept) bool { return now.Sub(kept.TakenAt).Abs() < keepEvery }
	if c.Dir == "" || slices.ContainsFunc(c.History(), isRecent) || os.MkdirAll(c.Dir, 0o700) != nil {
		return
	}
	_ = save(filepath.Join(c.Dir, now.UTC().Format(historyName)), false)
	var total int64
	for _, kept := range c.History() {
		if total += kept.size; now.Sub(kept.TakenAt) > keepFor || total > keepBytes {
			_ = os.Remove(kept.Path)
		}
	}
}

// Before returns the newest snapshot from a time or earlier, or else the oldest that there is.
func (c Cluster) Before(at time.Time) (kept Kept, ok bool) {
	for _, kept = range c.History() {
		if !kept.TakenAt.After(at) {
			break
		}
	}
	return kept, kept.Path != ""
}
