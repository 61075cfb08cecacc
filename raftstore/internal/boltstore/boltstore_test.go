package boltstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/boltstore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func content(index uint64) []byte { return fmt.Appendf(nil, "payload %04d %0200d", index, 0) }

func writeLog(t *testing.T, entries uint64) (path string, log *boltstore.Log) {
	path = filepath.Join(t.TempDir(), "log.db")
	log, err := boltstore.OpenLog(disk.OS{}, path)
	must(t, err)
	var batch []*raft.Log
	for index := uint64(1); index <= entries; index++ {
		batch = append(batch, &raft.Log{Index: index, Term: 1, Data: content(index)})
	}
	must(t, log.StoreLogs(batch))
	return path, log
}

// openChanged writes a changed copy of a file and opens that.
func openChanged[T any](t *testing.T, original string, change func([]byte) []byte, open func(disk.FS, string) (T, error)) (T, error) {
	data, err := os.ReadFile(original)
	must(t, err)
	path := filepath.Join(t.TempDir(), "copy.db")
	must(t, os.WriteFile(path, change(data), 0o600))
	opened, err := open(disk.OS{}, path)
	if err != nil && (!errors.Is(err, disk.ErrCorrupt) || !strings.Contains(err.Error(), path)) {
		t.Fatalf("got %v, want damage that names the file", err)
	}
	return opened, err
}

func TestLogKeepsWhatIsLeftAfterCutsAtBothEnds(t *testing.T) {
	path, log := writeLog(t, 500)
	must(t, log.DeleteRange(1, 200))
	must(t, log.DeleteRange(451, 500))
	must(t, log.StoreLog(&raft.Log{Index: 451, Term: 2, Data: content(451)}))
	if log.DeleteRange(300, 310) == nil || log.StoreLog(&raft.Log{Index: 460}) == nil {
		t.Fatal("a gap was allowed")
	}
	for range 2 {
		var entry raft.Log
		for index := uint64(1); index <= 500; index++ {
			err := log.GetLog(index, &entry)
			if kept := index > 200 && index <= 451; kept != (err == nil) || kept && !bytes.Equal(entry.Data, content(index)) {
				t.Fatalf("entry %d: %q, %v", index, entry.Data, err)
			}
		}
		if one := log.BytesAfter(450); one == 0 || log.BytesAfter(0) != 251*one || log.BytesAfter(451) != 0 {
			t.Fatalf("%d bytes in all, %d in the last entry", log.BytesAfter(0), one)
		}
		must(t, log.Close())
		var err error
		log, err = boltstore.OpenLog(disk.OS{}, path)
		must(t, err)
	}
	must(t, log.Close())
}

func TestDamagedLogIsRefusedByName(t *testing.T) {
	path, log := writeLog(t, 200)
	must(t, log.Close())
	page := os.Getpagesize()
	for name, change := range map[string]func([]byte) []byte{
		"a changed byte": func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("payload 0100"), []byte("paxload 0100")) },
		"empty":          func([]byte) []byte { return nil },
		"cut short":      func(b []byte) []byte { return b[:4*page] },
		"half a page":    func(b []byte) []byte { return b[:100] },
		"no database":    func(b []byte) []byte { return bytes.Repeat([]byte("junk"), len(b)/4) },
		"junk pages":     func(b []byte) []byte { return append(b[:2*page], bytes.Repeat([]byte("junk"), len(b)/4)...) },
	} {
		if _, err := openChanged(t, path, change, boltstore.OpenLog); err == nil {
			t.Errorf("%s: opened", name)
		}
	}
	// Some pages are free, and their loss is harmless.
	for at := 2 * page; at < 20*page; at += page {
		log, err := openChanged(t, path, func(b []byte) []byte { clear(b[min(at, len(b)):min(at+page, len(b))]); return b }, boltstore.OpenLog)
		if err == nil {
			if last, _ := log.LastIndex(); last != 200 {
				t.Errorf("without the page at %d, the log opened with %d entries", at, last)
			}
			must(t, log.Close())
		}
	}
}

func TestDamagedMetaPageIsNotMistakenForAnOlderState(t *testing.T) {
	logPath, log := writeLog(t, 3)
	must(t, log.Close())
	votesPath := filepath.Join(t.TempDir(), "votes.db")
	votes, err := boltstore.OpenVotes(disk.OS{}, votesPath)
	must(t, err)
	must(t, votes.Update("g", func(b *boltstore.Ballot) { b.Term = 7 }))
	must(t, votes.Close())

	for page := range 2 {
		flip := func(b []byte) []byte { b[page*os.Getpagesize()+40] ^= 1; return b }
		if log, err := openChanged(t, logPath, flip, boltstore.OpenLog); err == nil {
			last, _ := log.LastIndex()
			t.Errorf("with meta page %d damaged, the log opened with %d of 3 entries", page, last)
		}
		if votes, err := openChanged(t, votesPath, flip, boltstore.OpenVotes); err == nil {
			t.Errorf("with meta page %d damaged, the votes opened at term %d of 7", page, votes.Get("g").Term)
		}
	}
}

func TestVotesSurviveAndAreChecked(t *testing.T) {
	path := filepath.Join(t.TempDir(), "votes.db")
	votes, err := boltstore.OpenVotes(disk.OS{}, path)
	must(t, err)
	want := boltstore.Ballot{Term: 7, VoteTerm: 6, Candidate: "candidate", Abstaining: true}
	must(t, votes.Update("g", func(b *boltstore.Ballot) { *b = want }))
	if _, err := boltstore.OpenVotes(disk.OS{}, path); !errors.Is(err, disk.ErrLocked) {
		t.Fatalf("a second opening got %v", err)
	}
	must(t, votes.Close())

	votes, err = boltstore.OpenVotes(disk.OS{}, path)
	if must(t, err); votes.Get("g") != want {
		t.Fatalf("got %+v, want %+v", votes.Get("g"), want)
	}
	must(t, votes.Close())
	for _, text := range []string{"candidate", "ballots"} {
		change := func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(text), []byte(strings.ToUpper(text))) }
		if _, err := openChanged(t, path, change, boltstore.OpenVotes); err == nil {
			t.Errorf("opened with a changed %q", text)
		}
	}
}
