//go:build unix

package text

import (
	"os"
	"syscall"
)

func keepOwner(draft *os.File, original os.FileInfo) error {
	owner := original.Sys().(*syscall.Stat_t)
	return draft.Chown(int(owner.Uid), int(owner.Gid))
}
