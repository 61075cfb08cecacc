package raftstore

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/snapfile"
)

// Snapshots keeps the newest durable snapshot of one log. It is a
// raft.SnapshotStore, and with Save and Load it also serves without Raft.
//
// A damaged or missing snapshot is an error that names the file, never an older
// or an empty state. A snapshot at a lower index than the current one is refused.
type Snapshots struct{ files *snapfile.Store }

var _ raft.SnapshotStore = (*Snapshots)(nil)

// OpenSnapshots opens the store that has dir to itself, or makes one, and checks
// the whole of its snapshot.
func OpenSnapshots(fsys disk.FS, dir string) (*Snapshots, error) {
	files, err := snapfile.Open(fsys, dir)
	if err != nil {
		return nil, err
	}
	s := &Snapshots{files: files}
	if _, err := s.List(); err != nil {
		return nil, err
	}
	return s, nil
}

// Create starts a snapshot, which is durable once the sink's Close has returned.
func (s *Snapshots) Create(version raft.SnapshotVersion, index, term uint64,
	members raft.Configuration, membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	meta := raft.SnapshotMeta{Version: version, Term: term, Configuration: members, ConfigurationIndex: membersIndex}
	writer, err := s.files.Create(index, encodeSnapshotMeta(&meta))
	if err != nil {
		return nil, err
	}
	return writer, nil
}

// List returns the current snapshot, if there is one.
func (s *Snapshots) List() ([]*raft.SnapshotMeta, error) {
	current := s.files.Current()
	if current.Number == 0 {
		return nil, nil
	}
	meta, err := decodeSnapshotMeta(current)
	if err != nil {
		return nil, err
	}
	return []*raft.SnapshotMeta{meta}, nil
}

// Open opens a snapshot, whose damage is an error of Read and of Close. It fails if a newer one has
// replaced it.
func (s *Snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	state, err := s.files.Read()
	if err != nil {
		return nil, nil, err
	} else if state == nil {
		return nil, nil, fmt.Errorf("there is no snapshot %q", id)
	}
	meta, err := decodeSnapshotMeta(state.Snapshot)
	if err == nil && meta.ID != id {
		err = fmt.Errorf("snapshot %q has been replaced by %s", id, state.Path)
	}
	if err != nil {
		return nil, nil, errors.Join(err, state.Close())
	}
	return meta, state, nil
}

// Save durably stores what write produces, as the state after the entry at index.
func (s *Snapshots) Save(index uint64, write func(io.Writer) error) error {
	return s.save(raft.SnapshotMeta{Index: index}, write)
}

func (s *Snapshots) save(meta raft.SnapshotMeta, write func(io.Writer) error) error {
	sink, err := s.Create(raft.SnapshotVersionMax, meta.Index, meta.Term, meta.Configuration, meta.ConfigurationIndex, nil)
	if err != nil {
		return err
	}
	if err := write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

// Load opens the current snapshot, as Open does. The reader is nil if there is none.
func (s *Snapshots) Load() (index uint64, state io.ReadCloser, err error) {
	reader, err := s.files.Read()
	if reader == nil {
		return 0, nil, err
	}
	return reader.Index, reader, nil
}

// encodeSnapshotMeta gives a snapshot file's description, in varints:
//
//	| Raft's snapshot version | term | index of the members | count | suffrage, id, address | ...
func encodeSnapshotMeta(meta *raft.SnapshotMeta) []byte {
	b := codec.AppendUints(nil, uint64(meta.Version), meta.Term, meta.ConfigurationIndex, uint64(len(meta.Configuration.Servers)))
	for _, server := range meta.Configuration.Servers {
		b = codec.AppendUint(b, uint64(server.Suffrage))
		b = codec.AppendBytes(codec.AppendBytes(b, server.ID), server.Address)
	}
	return b
}

func decodeSnapshotMeta(file snapfile.Snapshot) (*raft.SnapshotMeta, error) {
	r := codec.NewReader(file.Description)
	meta := &raft.SnapshotMeta{
		ID: file.ID(), Index: file.Index, Size: file.StateBytes,
		Version: raft.SnapshotVersion(r.Uint()), Term: r.Uint(), ConfigurationIndex: r.Uint(),
	}
	for range r.Count() {
		meta.Configuration.Servers = append(meta.Configuration.Servers, raft.Server{
			Suffrage: raft.ServerSuffrage(r.Uint()), ID: raft.ServerID(r.Text()), Address: raft.ServerAddress(r.Text()),
		})
	}
	if r.Err() != nil {
		return nil, disk.Corrupt(file.Path, "its list of members is malformed")
	}
	return meta, nil
}
