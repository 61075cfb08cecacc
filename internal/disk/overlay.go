package disk

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/lock"
)

// Overlay is a file system that shows another and keeps all changes to itself, until Close. Code
// that recovers files as it opens them can thus read a directory without changing it. What is
// run by Guard still reaches the disk.
type Overlay struct {
	FS

	mu    lock.Mutex
	files map[string]*overlayFile // Those that were opened. Nil for one that was removed.
	dirs  map[string]bool         // Those that were made.
	pages pageStore
}

// NewOverlay returns an overlay that has no changes yet.
func NewOverlay(base FS) *Overlay {
	return &Overlay{FS: base, files: map[string]*overlayFile{}, dirs: map[string]bool{}}
}

// Close forgets the changes.
func (o *Overlay) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.pages.close()
}

// find returns the file at a clean path. The caller holds mu.
func (o *Overlay) find(path string) (*overlayFile, error) {
	if f, known := o.files[path]; f != nil {
		return f, nil
	} else if known {
		return nil, pathError("open", path, fs.ErrNotExist)
	}
	base, err := o.FS.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = base.Close() }() // Nothing was written.
	size, err := base.Size()
	if err != nil {
		return nil, err
	}
	o.files[path] = &overlayFile{basePath: path, baseSize: size, size: size, pages: map[int64]*page{}}
	return o.files[path], nil
}

// Open implements FS.
func (o *Overlay) Open(path string) (File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f, err := o.find(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	h := &overlayHandle{overlay: o, overlayFile: f}
	if f.baseSize > 0 {
		if h.base, err = o.FS.Open(f.basePath); err != nil {
			return nil, err
		}
	}
	return h, nil
}

// Create implements FS.
func (o *Overlay) Create(path string) (File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f := &overlayFile{pages: map[int64]*page{}}
	o.files[filepath.Clean(path)] = f
	return &overlayHandle{overlay: o, overlayFile: f}, nil
}

// Rename implements FS.
func (o *Overlay) Rename(from, to string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	f, err := o.find(filepath.Clean(from))
	if err == nil {
		o.files[filepath.Clean(from)] = nil
		o.files[filepath.Clean(to)] = f
	}
	return err
}

// Link implements FS, as a file system without links does.
func (*Overlay) Link(_, to string) error { return pathError("link", to, errors.ErrUnsupported) }

// Remove implements FS, but does not mind a path that is missing.
func (o *Overlay) Remove(path string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.files[filepath.Clean(path)] = nil
	delete(o.dirs, filepath.Clean(path))
	return nil
}

// List implements FS.
func (o *Overlay) List(dir string) ([]Entry, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	dir = filepath.Clean(dir)
	base, err := o.FS.List(dir)
	if err != nil && (!IsMissing(err) || !o.dirs[dir]) {
		return nil, err
	}
	entries := map[string]Entry{}
	for _, e := range base {
		entries[e.Name] = e
	}
	for path, f := range o.files {
		if name := filepath.Base(path); filepath.Dir(path) == dir && f == nil {
			delete(entries, name)
		} else if filepath.Dir(path) == dir {
			entries[name] = Entry{Name: name, Size: f.size}
		}
	}
	for path := range o.dirs {
		if name := filepath.Base(path); filepath.Dir(path) == dir && path != dir {
			entries[name] = Entry{Name: name, IsDir: true}
		}
	}
	return slices.SortedFunc(maps.Values(entries), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }), nil
}

// Mkdir implements FS.
func (o *Overlay) Mkdir(dir string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for dir = filepath.Clean(dir); !o.dirs[dir]; dir = filepath.Dir(dir) {
		o.dirs[dir] = true
	}
	return nil
}

// SyncDir implements FS.
func (*Overlay) SyncDir(string) error { return nil }
