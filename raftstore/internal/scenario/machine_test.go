package scenario

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/warrenmq/warren/raftstore"
)

// list is a machine that appends each entry's first word. The result is its length.
type list struct {
	mu       sync.Mutex
	items    []string
	restores int
	padding  int64
	// beforeApply, if set, can fail or hold up an Apply.
	beforeApply func() error
}

func (l *list) Apply(entries []raftstore.Entry) error {
	l.mu.Lock()
	before := l.beforeApply
	l.mu.Unlock()
	if before != nil {
		if err := before(); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range entries {
		word, _, _ := bytes.Cut(entries[i].Data, []byte(" "))
		l.items = append(l.items, string(word))
		entries[i].Result = len(l.items)
	}
	return nil
}

func (l *list) Snapshot() (raftstore.Snapshot, error) { return savedList{l.all(), l.padding}, nil }

func (l *list) Restore(from io.Reader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = nil
	l.restores++
	decoder := json.NewDecoder(from)
	if err := decoder.Decode(&l.items); err != nil {
		return err
	}
	rest := crc32.NewIEEE()
	_, err := io.Copy(rest, io.MultiReader(decoder.Buffered(), from))
	want := crc32.NewIEEE()
	if err := errors.Join(err, writePadding(want, l.padding)); err != nil || rest.Sum32() == want.Sum32() {
		return err
	}
	return errors.New("the snapshot's padding has changed")
}

func (l *list) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func (l *list) restored() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.restores
}

func (l *list) onApply(before func() error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.beforeApply = before
}

type savedList struct {
	items   []string
	padding int64
}

func (s savedList) Save(to io.Writer) error {
	items, err := json.Marshal(s.items)
	if err == nil {
		_, err = to.Write(items)
	}
	return errors.Join(err, writePadding(to, s.padding))
}

func (savedList) Done(bool) {}

// writePadding writes blocks that all differ.
func writePadding(to io.Writer, size int64) error {
	for block := make([]byte, min(size, 256<<10)); size > 0; size -= int64(len(block)) {
		binary.LittleEndian.PutUint64(block, uint64(size))
		if _, err := to.Write(block); err != nil {
			return err
		}
	}
	return nil
}

// bulkList pretends that each item has a file, which a follower must fetch.
type bulkList struct {
	*list
	files *files
}

// files outlives a node's restarts, as files do.
type files struct {
	mu         sync.Mutex
	fetched    []string
	openOffers int
	// beforeAsk, if set, can fail or hold up the copy of the n-th file.
	beforeAsk func(n int) error
}

func (f *files) state() (fetched []string, openOffers int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.fetched), f.openOffers
}

func (b bulkList) Offer(snapshot io.Reader) (raftstore.Offer, error) {
	o := &offer{files: b.files}
	b.files.mu.Lock()
	defer b.files.mu.Unlock()
	b.files.openOffers++
	return o, json.NewDecoder(snapshot).Decode(&o.items)
}

func (b bulkList) Fetch(_ context.Context, snapshot io.Reader, ask func([]byte) ([]byte, error)) error {
	var items []string
	if err := json.NewDecoder(snapshot).Decode(&items); err != nil {
		return err
	}
	have, _ := b.files.state()
	for n := len(have); n < len(items); n++ {
		if b.files.beforeAsk != nil {
			if err := b.files.beforeAsk(n); err != nil {
				return err
			}
		}
		file, err := ask([]byte(strconv.Itoa(n)))
		if err != nil {
			return err
		}
		b.files.mu.Lock()
		b.files.fetched = append(b.files.fetched, string(file))
		b.files.mu.Unlock()
	}
	return nil
}

type offer struct {
	files *files
	items []string
}

func (o *offer) Serve(request []byte) ([]byte, error) {
	n, err := strconv.Atoi(string(request))
	return []byte(o.items[n]), err
}

func (o *offer) Close() {
	o.files.mu.Lock()
	defer o.files.mu.Unlock()
	o.files.openOffers--
}
