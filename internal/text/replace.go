package text

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
)

// ReplaceFile gives a person's file new contents, whole or not at all. It keeps its mode and its owner.
func ReplaceFile(path string, contents []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Mode()&0o200 == 0 {
		return fmt.Errorf("%s is read-only; make it writable, or apply the diff yourself", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".aksdoctor-*")
	if err != nil {
		return fmt.Errorf("cannot write %s (%w); check that its folder is writable", path, err)
	}
	defer func() { _ = os.Remove(draft.Name()) }() // it has gone if all went well
	_, err = draft.Write(contents)
	if err = errors.Join(err, keepOwner(draft, info), draft.Chmod(info.Mode()), draft.Sync(), draft.Close()); err == nil {
		err = atomic.ReplaceFile(draft.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("cannot replace %s and keep its owner (%w); run this as its owner, or apply the diff yourself", path, err)
	}
	return nil
}
