package cluster

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore"
)

// Stopped is the data directory of a node that does not run, and cannot start until Close.
type Stopped struct {
	// State is the topology after the whole of its log, committed or not.
	State *topology.State
	Self  *topology.Node
	// Files shows the directory, and keeps every change away from it.
	Files *disk.Overlay
	// Raft and QueuesDir are where the shards are, in Files.
	Raft      raftstore.Stopped
	QueuesDir string

	fs           disk.FS
	dir          string
	lock         io.Closer
	catchingUp   []string
	votesDamaged bool
}

// OpenStopped reads the identity and the topology in dir, and changes nothing.
func OpenStopped(fs disk.FS, dir string) (*Stopped, error) {
	entries, err := fs.List(dir)
	if err != nil {
		return nil, err
	} else if !slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == identityName }) {
		return nil, fmt.Errorf("%s is not a node's data directory: it has no %s", dir, identityName)
	}
	lock, err := fs.Lock(dir)
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("stop the node first: %w", err)
	} else if err != nil {
		return nil, err
	}
	s := &Stopped{Files: disk.NewOverlay(fs), QueuesDir: filepath.Join(dir, queuesDirName), fs: fs, dir: dir, lock: lock}
	s.Raft = raftstore.Stopped{FS: s.Files, Dir: filepath.Join(dir, raftDirName)}
	if err := s.read(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stopped) read() error {
	id, err := readIdentity(s.fs, s.dir)
	if err != nil {
		return err
	}
	machine := newMachine(func() {})
	if _, err := s.Raft.Replay(topologyGroup, true, machine); err != nil {
		return fmt.Errorf("the topology: %w", err)
	}
	s.State = machine.state.Load()
	layout := s.State.Layout
	var member bool
	if s.Self, member = layout.NodeNamed(id.Name); !member {
		s.Self, member = layout.NodeNamed(id.FormerName)
	}
	if !member || id.ClusterID == "" {
		return fmt.Errorf("%s holds no cluster's data: node %s had not finished joining, or was removed", s.dir, id.Name)
	}
	s.catchingUp, err = s.Raft.CatchingUp()
	if s.votesDamaged = errors.Is(err, disk.ErrCorrupt); s.votesDamaged || disk.IsMissing(err) {
		return nil
	}
	return err
}

// CatchingUp reports whether the replica of a group had yet to catch up with a leader.
func (s *Stopped) CatchingUp(group string) bool { return slices.Contains(s.catchingUp, group) }

// TopologyCatchingUp is CatchingUp for the topology.
func (s *Stopped) TopologyCatchingUp() bool { return s.CatchingUp(topologyGroup) }

// Close releases the directory.
func (s *Stopped) Close() error { return errors.Join(s.Files.Close(), s.lock.Close()) }
