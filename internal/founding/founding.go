// Package founding carries an operator's permission to found a cluster to an empty node
// that cannot tell by itself whether it is new or has been wiped.
//
// Invariant: a permission is used once. It is an empty file in the data directory and not
// a flag, because a flag would outlast a wipe and found a second cluster.
package founding

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	fileName = "FOUND"
	// QueuesDir is in the data directory of every node that has ever served.
	QueuesDir = "queues"
)

// Permit lets the node on dir found a cluster, whether it runs already or starts later.
func Permit(fs disk.FS, dir string) error {
	if err := fs.Mkdir(dir); err != nil {
		return err
	}
	if used, err := holds(fs, dir, QueuesDir); err != nil {
		return err
	} else if used {
		return fmt.Errorf("%s belongs to a cluster already", dir)
	}
	file, err := fs.Create(filepath.Join(dir, fileName))
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return fs.SyncDir(dir)
}

// Permitted reports whether dir holds a permission.
func Permitted(fs disk.FS, dir string) (bool, error) { return holds(fs, dir, fileName) }

// Forget removes the permission, if there is one.
func Forget(fs disk.FS, dir string) error {
	if permitted, err := Permitted(fs, dir); !permitted {
		return err
	}
	return fs.Remove(filepath.Join(dir, fileName))
}

func holds(fs disk.FS, dir, name string) (bool, error) {
	entries, err := fs.List(dir)
	return slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == name }), err
}
