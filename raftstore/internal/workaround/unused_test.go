package workaround_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

// These are the reasons for which raftstore does without some of the library's features.

func TestFuturesHangAfterAShutdown(t *testing.T) {
	var hanging atomic.Int64
	// A bubble panics when it ends with goroutines that can never go on.
	panics(func() {
		withLibrary(t, func(b *bare) {
			b.lead()
			b.must(b.Shutdown().Error())
			for range 50 { // Each has an even chance.
				hanging.Add(1)
				go func() {
					_ = b.Apply(nil, 0).Error() // Any answer will do.
					hanging.Add(-1)
				}()
			}
			time.Sleep(time.Minute)
		})
	})
	if hanging.Load() == 0 {
		t.Fatal("futures may be usable now, since none has hung")
	}
}

func TestProposalsComeBackWithTheirExtensionsButNotDuringATransfer(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.lead()
		b.must(b.ApplyLog(raft.Log{Data: []byte("x"), Extensions: []byte("number")}, 0).Error())
		applied := b.appliedEntries()
		b.rely(string(applied[len(applied)-1].Extensions) == "number", "the leader's machine is given an entry's Extensions")
		transfer := b.LeadershipTransferToServer("b", "b")
		synctest.Wait()
		b.Apply([]byte("y"), 0)
		b.rely(transfer.Error() != nil && b.State() == raft.Leader, "a transfer that nobody takes up ends")
		b.still(len(b.appliedEntries()) == len(applied), "a proposal during a transfer is dropped, though the leader stays")
	})
}

func TestVerifyLeaderCountsNonVoters(t *testing.T) {
	withLibrary(t, func(b *bare) {
		var cutOff atomic.Bool
		b.onAppend = func(to raft.ServerID, _ *raft.AppendEntriesRequest) error {
			if cutOff.Load() && to != "learner" {
				return errAway
			}
			return nil
		}
		b.lead()
		cutOff.Store(true)
		b.still(b.VerifyLeader().Error() == nil, "a leader and a non-voter pass for a majority of three voters")
	})
}

func TestInstanceThatInstallsASnapshotRemembersItsStaleTail(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.start()
		install := &raft.InstallSnapshotRequest{
			RPCHeader: workaround.Header("b"), SnapshotVersion: raft.SnapshotVersionMax, Term: 2,
			LastLogIndex: 5, LastLogTerm: 2, Configuration: raft.EncodeConfiguration(members()), ConfigurationIndex: 1,
		}
		b.rely(b.deliver(install).(*raft.InstallSnapshotResponse).Success, "the snapshot is installed")
		b.still(!b.accepts(appendAfter(5, 2, entries(2, 6, 6))), "the entry after the snapshot is refused")
		b.must(b.Shutdown().Error())
		b.start()
		b.rely(b.accepts(appendAfter(5, 2, entries(2, 6, 6))), "a new instance on the same stores goes on from the snapshot")
	})
}

func TestCandidateGrantsPreVotesForItsOwnTerm(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.start()
		workaround.Campaign(b.Raft, "a", b.deliver)
		rival := raft.RequestVoteRequest{RPCHeader: workaround.Header("b"), Term: b.CurrentTerm(), LastLogIndex: 10, LastLogTerm: 1}
		_, granted := workaround.Vote(b.Raft, b.deliver, rival, true, false)
		b.still(granted && b.State() == raft.Candidate, "a candidate encourages a rival")
	})
}

func TestFailuresOfTheTransportDelayAppendsBySeconds(t *testing.T) {
	withLibrary(t, func(b *bare) {
		var tries atomic.Int64
		b.onAppend = func(to raft.ServerID, req *raft.AppendEntriesRequest) error {
			if to != "b" || workaround.IsHeartbeat(req) {
				return nil
			}
			tries.Add(1)
			return errAway
		}
		b.lead()
		time.Sleep(time.Minute)
		before := tries.Load()
		time.Sleep(time.Minute)
		b.still(tries.Load()-before < 10, "a follower that has been away is tried only every ten seconds")
	})
}

func TestLeaderReplicatesOnlyWhatItHasStored(t *testing.T) {
	withLibrary(t, func(b *bare) {
		var stored, early atomic.Bool
		b.log.onStore = func(list []*raft.Log) {
			if list[0].Index == 12 {
				time.Sleep(3 * time.Second)
				stored.Store(true)
			}
		}
		b.onAppend = func(_ raft.ServerID, req *raft.AppendEntriesRequest) error {
			if req.PrevLogEntry+uint64(len(req.Entries)) >= 12 && !stored.Load() {
				early.Store(true)
				return errors.ErrUnsupported
			}
			return nil
		}
		b.lead()
		b.must(b.Apply([]byte("x"), 0).Error())
		b.rely(stored.Load() && !early.Load(), "the transport is asked about an entry only after the leader has stored it")
	})
}
