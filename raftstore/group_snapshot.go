package raftstore

import (
	"errors"
	"io"
)

// OpenSnapshot opens the machine's newest snapshot, and returns the index of its last entry. It
// stays readable when a newer one replaces it.
func (g *Group) OpenSnapshot() (index uint64, state io.ReadCloser, err error) {
	if index, state, err = g.snapshots.Load(); state == nil && err == nil {
		err = errors.New("there is no snapshot")
	}
	return index, state, g.replaceIfDamaged(err)
}
