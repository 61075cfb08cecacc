package cluster

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/boltcheck"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lock"
)

// The identity file is a bbolt database with one record. bbolt does not
// checksum values, so the record does:
//
//	CRC-32 of the rest (4 bytes, big-endian) | format version (varint) | JSON
//
// The version is that of the whole data directory: the feature level that it has been
// marked with. A release that does not support it stops here, before it has changed anything.
const (
	identityName = "node.db"
	identityKey  = "identity"
)

// identity is what a node must know before it can read the topology.
type identity struct {
	Name string `json:"name"`
	// FormerName is set until every Raft group here has taken the new Name.
	FormerName string `json:"former_name,omitempty"`
	// Disk is random, and tells this data directory from any other.
	Disk        string `json:"disk"`
	ClusterID   string `json:"cluster_id,omitempty"`
	Incarnation uint64 `json:"incarnation"`
	// Peers holds the other nodes' addresses. The topology has them too, but
	// its log cannot be replayed without reaching those nodes first.
	Peers map[string]string `json:"peers,omitempty"`
	// Replicas holds the generation of each shard that has files here.
	Replicas map[topology.ShardID]uint64 `json:"replicas,omitempty"`
	// Classic is set once the classic queues have files here.
	Classic bool `json:"classic,omitempty"`
	// Stamp tells this directory from a copy of it, and Copied is set from when a copy is noticed
	// until every replica is marked as stale. The first release ignores both, and drops them.
	Stamp  *stamp `json:"stamp,omitempty"`
	Copied bool   `json:"copied,omitempty"`
	// Recovery is set from `warren cluster recover` until a start has carried it out.
	Recovery *recovery `json:"recovery,omitempty"`
	// FormatVersion is stored before the JSON. Level is the cluster's feature level, once
	// that is above the first. It is never above FormatVersion.
	FormatVersion feature.Level `json:"-"`
	Level         feature.Level `json:"feature_level,omitempty"`
}

// identityFile keeps an identity on disk.
type identityFile struct {
	fs       disk.FS
	path     string
	readOnly bool

	mu     lock.Mutex
	db     *bbolt.DB
	record []byte
}

// openIdentity reads the identity in dir, or gives an unused dir a new one.
// It changes nothing in a directory that it refuses.
func openIdentity(fs disk.FS, dir, name string) (*identityFile, error) {
	f := &identityFile{fs: fs, path: filepath.Join(dir, identityName)}
	entries, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	switch i := slices.IndexFunc(entries, func(e disk.Entry) bool { return e.Name == identityName }); {
	case i >= 0 && entries[i].Size == 0:
		err = disk.Corrupt(f.path, "it is empty")
	case i < 0 && slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == raftDirName || e.Name == queuesDirName }):
		err = disk.Corrupt(f.path, "it is missing from a data directory that has been used")
	case i < 0:
		err = f.create(identity{Name: name, Disk: rand.Text()})
	}
	if err != nil {
		return nil, err
	}
	if err := fs.Guard(f.load); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

// readIdentity returns the identity in dir without opening it for writing.
func readIdentity(fs disk.FS, dir string) (identity, error) {
	f := &identityFile{fs: fs, path: filepath.Join(dir, identityName), readOnly: true}
	if err := fs.Guard(f.load); err != nil {
		return identity{}, errors.Join(err, f.close())
	}
	return f.get(), f.close()
}

// create builds the file under another name, so that a crash cannot leave half of one.
func (f *identityFile) create(id identity) error {
	temp := f.path + disk.TempSuffix
	if err := f.fs.Remove(temp); err != nil && !disk.IsMissing(err) {
		return err
	}
	err := f.fs.Guard(func() error {
		db, err := bbolt.Open(temp, 0o600, nil)
		if err != nil {
			return err
		}
		return errors.Join(putIdentity(db, encodeIdentity(id)), db.Close())
	})
	if err != nil {
		return fmt.Errorf("creating %s: %w", f.path, err)
	}
	if err := f.fs.Rename(temp, f.path); err != nil {
		return err
	}
	return f.fs.SyncDir(filepath.Dir(f.path))
}

func (f *identityFile) load() (err error) {
	if err := boltcheck.Verify(f.path); err != nil {
		return err
	}
	// bbolt trusts the pages that it maps, and panics or faults on bad ones.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = disk.Corrupt(f.path, "%v", p)
		}
	}()
	if f.db, err = bbolt.Open(f.path, 0o600, &bbolt.Options{Timeout: time.Second, ReadOnly: f.readOnly}); err != nil {
		if errors.As(err, new(interface{ Timeout() bool })) { // An error of the system's, not about the content.
			return fmt.Errorf("opening %s: %w", f.path, err)
		}
		return disk.Corrupt(f.path, "%v", err)
	}
	err = f.db.View(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket([]byte(identityKey)); bucket != nil {
			f.record = slices.Clone(bucket.Get([]byte(identityKey)))
		}
		return nil
	})
	if err == nil {
		_, err = decodeIdentity(f.record)
	}
	if errors.As(err, new(*codec.NewerError)) {
		return fmt.Errorf("%s: %w", f.path, err)
	} else if err != nil {
		return disk.Corrupt(f.path, "%v", err)
	}
	return nil
}

// get returns a copy of the identity that shares nothing with any other.
func (f *identityFile) get() identity {
	f.mu.Lock()
	defer f.mu.Unlock()
	id, _ := decodeIdentity(f.record) // Checked by load.
	return id
}

// update changes the identity durably. It writes nothing if nothing changes.
func (f *identityFile) update(change func(*identity)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	id, _ := decodeIdentity(f.record) // Checked by load.
	change(&id)
	record := encodeIdentity(id)
	if slices.Equal(record, f.record) {
		return nil
	}
	if err := f.fs.Guard(func() error { return putIdentity(f.db, record) }); err != nil {
		return fmt.Errorf("writing %s: %w", f.path, err)
	}
	f.record = record
	return nil
}

func (f *identityFile) close() error {
	if f.db == nil {
		return nil
	}
	return f.db.Close()
}

func putIdentity(db *bbolt.DB, record []byte) error {
	return db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(identityKey))
		if err != nil {
			return err
		}
		return bucket.Put([]byte(identityKey), record)
	})
}

func encodeIdentity(id identity) []byte {
	rest := append(codec.AppendUint(nil, uint64(max(id.FormatVersion, feature.First))), marshal(id)...)
	return append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(rest)), rest...)
}

func decodeIdentity(record []byte) (identity, error) {
	id := identity{Peers: map[string]string{}, Replicas: map[topology.ShardID]uint64{}}
	if len(record) < crc32.Size || binary.BigEndian.Uint32(record) != crc32.ChecksumIEEE(record[crc32.Size:]) {
		return id, errors.New("the node's identity fails its checksum")
	}
	r := codec.NewReader(record[crc32.Size:])
	if id.FormatVersion = feature.Level(r.Version("the data directory", uint64(feature.Newest))); r.Err() != nil {
		return id, r.Err()
	}
	err := json.Unmarshal(r.Rest(), &id)
	return id, err
}

// marshal is for this package's own types, which JSON can always represent.
func marshal(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}
