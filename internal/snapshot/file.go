package snapshot

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/natefinch/atomic"
)

const (
	format = "aksdoctor-snapshot"
	// Version is the file format's. A change that an older file does not fit needs a migration in Parse.
	Version = 2
	// LimitMiB bounds a snapshot's size once unpacked.
	LimitMiB = 256
)

type file struct {
	Format   string    `json:"format"`
	Version  int       `json:"version"`
	Snapshot *Snapshot `json:"snapshot"`
}

// Write writes the snapshot as gzipped JSON.
func (s *Snapshot) Write(w io.Writer) error {
	packed := gzip.NewWriter(w)
	return errors.Join(json.NewEncoder(packed).Encode(file{format, Version, s}), packed.Close())
}

// Save writes the snapshot to path, whole or not at all. An earlier one may be the only record of a good day.
func (s *Snapshot) Save(path string, replace bool) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name a file to write", path)
	} else if err == nil && info.Size() > 0 && !replace {
		return fmt.Errorf("%s exists; choose another name, or pass --force to replace it", path)
	}
	var packed bytes.Buffer
	if err := s.Write(&packed); err != nil {
		return err
	}
	if err := atomic.WriteFile(path, &packed); err != nil {
		return fmt.Errorf("cannot write %s (%w); check that its folder exists and is writable", path, err)
	}
	return nil
}

// Load reads a snapshot file.
func Load(path string) (*Snapshot, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; make a snapshot with: aksdoctor snapshot FILE", err)
	}
	defer opened.Close()
	s, err := Parse(opened)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return s, nil
}

var (
	errForeign = errors.New("is not an aksdoctor snapshot; make one with: aksdoctor snapshot FILE")
	errDamaged = errors.New("is cut off or damaged; copy it again in binary mode, or take a new snapshot")
)

// Parse reads what Write wrote. Its errors continue a sentence that starts with the file's name.
func Parse(r io.Reader) (*Snapshot, error) {
	packed, err := gzip.NewReader(r)
	if err != nil {
		return nil, errForeign
	}
	data, err := io.ReadAll(io.LimitReader(packed, LimitMiB<<20+1))
	if err != nil {
		return nil, errDamaged
	}
	if len(data) > LimitMiB<<20 {
		return nil, fmt.Errorf("unpacks to more than the limit of %d MiB; check that it is a snapshot", LimitMiB)
	}
	var saved file
	err = json.Unmarshal(data, &saved)
	switch {
	case saved.Format != format:
		return nil, errForeign
	case saved.Version > Version:
		return nil, fmt.Errorf("has format version %d, and this aksdoctor reads up to %d; upgrade aksdoctor", saved.Version, Version)
	case err != nil || saved.Snapshot == nil || saved.Snapshot.TakenAt.IsZero() || hasHole(saved.Snapshot):
		return nil, errDamaged
	}
	if saved.Version < 2 {
		saved.Snapshot.migrateFrom1()
	}
	return saved.Snapshot, nil
}
