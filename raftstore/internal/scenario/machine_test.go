package scenario

import (
	"bytes"
	"context"
	"encoding/json"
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

func (l *list) Snapshot() (raftstore.Snapshot, error) { return savedList(l.all()), nil }

func (l *list) Restore(from io.Reader) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = nil
	l.restores++
	return json.NewDecoder(from).Decode(&l.items)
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

type savedList []string

func (s savedList) Save(to io.Writer) error { return json.NewEncoder(to).Encode(s) }
func (savedList) Done(bool)                 {}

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
