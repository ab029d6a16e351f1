// Package state is what aksdoctor keeps on this machine between runs, apart from the journal's entries.
package state

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"aksdoctor/internal/arm"
)

// Dir is the user's state folder.
func Dir() string {
	state := os.Getenv("XDG_STATE_HOME")
	if runtime.GOOS == "windows" {
		state = cmp.Or(state, os.Getenv("LOCALAPPDATA"))
	}
	if state == "" {
		home, _ := os.UserHomeDir() // with no home, the first write fails and names the folder
		state = filepath.Join(cmp.Or(home, string(filepath.Separator)), ".local", "state")
	}
	return filepath.Join(state, "aksdoctor")
}

// Cluster is the folder of one context. The zero Cluster keeps nothing.
type Cluster struct{ Dir string }

// Of returns a context's folder. Its name is a hash, since a context's name is free text.
func Of(context, server string) Cluster {
	sum := sha256.Sum256([]byte(context + "\x00" + server))
	return Cluster{filepath.Join(Dir(), "clusters", fmt.Sprintf("%x", sum[:8]))}
}

// ID is the cluster's resource ID as it was last seen, or "".
func (c Cluster) ID() arm.ID {
	if c.Dir == "" {
		return ""
	}
	saved, _ := os.ReadFile(filepath.Join(c.Dir, "id")) // without it, the cluster is searched for
	if id := arm.ID(saved); id.Valid() && id.Kind() == "managedclusters" {
		return id
	}
	return ""
}

// RememberID keeps the ID for a day on which the API server does not answer. A failure costs only that.
func (c Cluster) RememberID(id arm.ID) {
	if c.Dir != "" && !c.ID().Is(id) && os.MkdirAll(c.Dir, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(c.Dir, "id"), []byte(id), 0o600)
	}
}
