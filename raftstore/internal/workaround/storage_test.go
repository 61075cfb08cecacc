package workaround_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

func commitAll() *raft.AppendEntriesRequest {
	req := appendAfter(10, 1, nil)
	req.LeaderCommitIndex = 10
	return req
}

// These panics are on the library's goroutine, so each gets a process of its own.
func TestEntryThatIsUnreadableOrOfAnUnknownTypeEndsTheProcess(t *testing.T) {
	const variable = "WARREN_TEST_RAFT_PANIC"
	faults := map[string]func(*raft.Log) error{
		"bad sector":            func(*raft.Log) error { return errors.New("bad sector") },
		"unrecognized log type": func(entry *raft.Log) error { entry.Type = 99; return nil },
	}
	if fault := faults[os.Getenv(variable)]; fault != nil {
		withLibrary(t, func(b *bare) {
			b.start()
			b.log.onGet = fault
			b.deliver(commitAll())
		})
		return
	}
	for name := range faults {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+name)
		if output, err := child.CombinedOutput(); err == nil || !strings.Contains(string(output), "panic: "+name) {
			t.Errorf("a workaround may be needless, since %q is no longer a panic: %v\n%s", name, err, output)
		}
	}
}

func TestEntriesWithoutDataReachTheMachineAndTheTransportAsTheyAre(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.log.onGet = func(entry *raft.Log) error {
			switch entry.Index {
			case 4:
				*entry = workaround.WithoutData(4, entry.Term)
			case 7:
				*entry = workaround.Unreadable(7)
			}
			return nil
		}
		asTheyAre := func(list []raft.Log) bool {
			list = slices.DeleteFunc(list, func(entry raft.Log) bool { return !workaround.LacksData(&entry) })
			return len(list) == 2 && list[0].Index == 4 && list[0].Term == 1 && list[1].Index == 7 && list[1].Term == 0
		}
		sent := make(chan []raft.Log, 1)
		b.onAppend = func(to raft.ServerID, req *raft.AppendEntriesRequest) error {
			switch {
			case to != "b" || workaround.IsHeartbeat(req) || len(sent) > 0:
				return nil
			case req.PrevLogEntry > 0:
				return raft.ErrLogNotFound
			}
			var list []raft.Log
			for _, entry := range req.Entries {
				list = append(list, *entry)
			}
			sent <- list
			return nil
		}
		b.lead()
		b.rely(asTheyAre(b.appliedEntries()), "the machine is given every command as the store gave it")
		b.still(len(sent) == 1, "a follower that is behind is sent many entries at once")
		b.rely(asTheyAre(<-sent), "the transport is given every entry as the store gave it")
	})
}

func TestUnreadableEntryMatchesNone(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.start()
		b.log.onGet = func(entry *raft.Log) error {
			*entry = workaround.Unreadable(entry.Index)
			return nil
		}
		b.rely(!b.accepts(appendAfter(7, 1, nil)), "term 0 matches no leader's entry")
	})
}

func TestSnapshotForAFollowerIsOnlyHandedToTheTransport(t *testing.T) {
	for _, unopened := range []bool{false, true} {
		withLibrary(t, func(b *bare) {
			if b.compact(5); unopened {
				b.snapshots = workaround.UnopenedSnapshots{SnapshotStore: b.snapshots}
			}
			var installed, given, resumedAfter atomic.Uint64
			b.onInstall = func(req *raft.InstallSnapshotRequest, data io.Reader) {
				state, _ := io.ReadAll(data) // It is in memory.
				installed.Store(req.LastLogIndex)
				given.Store(uint64(len(state)))
			}
			b.onAppend = func(to raft.ServerID, req *raft.AppendEntriesRequest) error {
				if to == "b" && installed.Load() == 0 {
					return raft.ErrLogNotFound
				} else if to == "b" {
					resumedAfter.CompareAndSwap(0, req.PrevLogEntry)
				}
				return nil
			}
			b.lead()
			b.still(unopened || given.Load() > 0, "the snapshot is opened before the transport is called")
			b.rely(installed.Load() == 5 && resumedAfter.Load() == 5, "the leader goes on after the snapshot, whatever its reader holds")
		})
	}
}

// recordingStore notes the keys that are written, and fails if told to.
type recordingStore struct {
	raft.StableStore
	keys []string
	err  error
}

func (s *recordingStore) Set(key, value []byte) error {
	s.keys = append(s.keys, string(key))
	return s.StableStore.Set(key, value)
}

func (s *recordingStore) SetUint64(key []byte, value uint64) error {
	s.keys = append(s.keys, string(key))
	return errors.Join(s.err, s.StableStore.SetUint64(key, value))
}

func TestVoteIsWrittenInTwoHalvesAndAFailedTermIsAPanic(t *testing.T) {
	withLibrary(t, func(b *bare) {
		var ballot boltstore.Ballot
		var written []boltstore.Ballot
		var failure error
		store := &recordingStore{err: errAway, StableStore: &workaround.StableStore{
			Ballot: func() boltstore.Ballot { return ballot },
			Update: func(change func(*boltstore.Ballot)) error {
				if failure == nil {
					change(&ballot)
					written = append(written, ballot)
				}
				return failure
			},
		}}
		b.stable = store
		b.still(panics(b.start), "a failed write of the term is a panic")
		store.err = nil
		b.start()
		store.keys, written = nil, nil
		vote := func(term uint64) bool {
			req := &raft.RequestVoteRequest{RPCHeader: workaround.Header("b"), Term: term, LastLogIndex: 10, LastLogTerm: 1}
			return b.deliver(req).(*raft.RequestVoteResponse).Granted
		}
		b.rely(vote(2) && slices.Equal(store.keys, []string{"CurrentTerm", "LastVoteTerm", "LastVoteCand"}), "a vote is these keys, in this order")
		b.rely(slices.Equal(written, []boltstore.Ballot{{Term: 2}, {Term: 2, VoteTerm: 2, Candidate: "b"}}), "a vote's halves reach the disk together")
		failure = errAway
		b.rely(!vote(3), "a vote that could not be written is not granted")
	})
}
