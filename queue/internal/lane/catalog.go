package lane

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
)

const (
	manifestSuffix = ".manifest"
	// partialName is the manifest of an unfinished catch-up.
	partialName = "partial" + manifestSuffix
)

var errSuperseded = errors.New("a newer snapshot has replaced this one")

// pin keeps the files of an image that is, or may become, part of a durable
// snapshot.
type pin struct {
	index uint64
	name  string // Of its manifest, once writing that has begun.
	files []*file
	// usable says that the manifest is durable, and was written or checked in
	// this life of the store.
	usable bool
	// leftover marks what Open found, which only a Restore can vouch for.
	leftover bool
	// distrusted says that its records may not be those of other replicas.
	distrusted bool
}

// catalog is a store's manifests. It is safe for concurrent use.
//
// Invariant: a manifest on disk has all its files. It is written after they are
// synced, and its removal is durable before they are let go.
type catalog struct {
	files *fileSet
	// fetching allows one Fetch at a time.
	fetching lock.Mutex
	// work is held for all I/O, and guards the fields of pins.
	work   lock.Mutex
	closed bool
	// mu guards the list alone, so that a capture never waits for the disk.
	mu   sync.Mutex
	pins []*pin

	committed atomic.Uint64 // The index that settle was last given.
}

func manifestName(index uint64) string { return fmt.Sprintf("%020d%s", index, manifestSuffix) }

func (c *catalog) path(name string) string { return filepath.Join(c.files.dir, name) }

func openCatalog(files *fileSet, entries []disk.Entry) *catalog {
	c := &catalog{files: files}
	found := &pin{leftover: true}
	note := func(id uint64) *file {
		if files.byID[id] == nil {
			f := files.register(id)
			f.sealed = true // Its end may be torn.
			found.files = append(found.files, f)
		}
		return files.byID[id]
	}
	partial := false
	for _, entry := range entries {
		if id, ok := numbered(entry.Name, dataSuffix); ok {
			f := note(id)
			f.size, f.synced = entry.Size, entry.Size
		} else if id, ok := numbered(entry.Name, adoptedSuffix); ok {
			note(id).adopt().size = entry.Size
		} else if entry.Name == partialName {
			partial = true
		} else if strings.HasSuffix(strings.TrimSuffix(entry.Name, disk.TempSuffix), manifestSuffix) {
			c.pins = append(c.pins, &pin{name: entry.Name, leftover: true})
		}
	}
	c.pins = append(c.pins, found)
	if partial {
		// It only saves copying, so one that cannot be read is no reason to stop.
		if m, _, err := readManifest(files, c.path(partialName)); err == nil {
			p := c.add(m)
			p.name, p.usable = partialName, true
		} else {
			c.pins = append(c.pins, &pin{name: partialName, leftover: true})
		}
	}
	return c
}

// add pins an image whose files something else holds for now.
func (c *catalog) add(m *image) *pin {
	p := &pin{index: m.index, files: m.files()}
	c.files.hold(p.files...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pins = append(c.pins, p)
	return p
}

func (c *catalog) list() []*pin {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.pins)
}

// do runs I/O on the manifests, unless the store is closed.
func (c *catalog) do(work func() error) error {
	c.work.Lock()
	defer c.work.Unlock()
	if c.closed {
		return ErrClosed
	}
	return work()
}

func (c *catalog) close() {
	c.work.Lock()
	defer c.work.Unlock()
	c.closed = true
}

// write makes a pinned image durable. Like all that follows, it runs within do.
func (c *catalog) write(p *pin, name string, manifest []byte) error {
	if err := c.files.sync(p.files); err != nil {
		return err
	}
	p.name = name
	if err := disk.WriteFile(c.files.fs, c.path(name), manifest); err != nil {
		return err
	}
	p.usable = true
	return c.unpin(func(other *pin) bool { return other != p && other.name == name })
}

// unpin lets go of the chosen pins, and of the manifests that only they name.
func (c *catalog) unpin(chosen func(*pin) bool) error {
	var going []*pin
	kept := map[string]bool{"": true}
	for _, p := range c.list() {
		if chosen(p) {
			going = append(going, p)
		} else {
			kept[p.name] = true
		}
	}
	removed := false
	for _, p := range going {
		if !kept[p.name] {
			p.usable, removed = false, true
			if err := c.files.fs.Remove(c.path(p.name)); err != nil && !disk.IsMissing(err) {
				return err
			}
		}
	}
	if removed {
		if err := c.files.fs.SyncDir(c.files.dir); err != nil {
			return err
		}
	}
	c.mu.Lock()
	c.pins = slices.DeleteFunc(c.pins, func(p *pin) bool { return slices.Contains(going, p) })
	c.mu.Unlock()
	for _, p := range going {
		c.files.drop(p.files...)
	}
	return nil
}

// settle lets go of all that the durable snapshot at index has made needless.
func (c *catalog) settle(index uint64) error {
	c.committed.Store(index)
	return c.unpin(func(p *pin) bool {
		return p.leftover || p.index < index || p.index == index && p.name == partialName
	})
}

// has reports whether this replica has made the snapshot at index durable.
func (c *catalog) has(index uint64) bool {
	name := manifestName(index)
	return slices.ContainsFunc(c.list(), func(p *pin) bool { return p.usable && p.name == name })
}

// load returns the image that a snapshot stands for.
func (c *catalog) load(index uint64, snapshot []byte) (*image, error) {
	path := c.path(manifestName(index))
	m, recorded, err := readManifest(c.files, path)
	if err == nil && !bytes.Equal(recorded, snapshot) {
		return nil, disk.Corrupt(path, "it does not describe the snapshot at log index %d", index)
	}
	return m, err
}
