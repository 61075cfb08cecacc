package workaround_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

func TestOnlyAHeartbeatGetsACandidateToCampaignAgain(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.start()
		timeoutNow := &raft.TimeoutNowRequest{RPCHeader: workaround.Header("a")}
		campaignsIn := func(term uint64) bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			last := b.asked[len(b.asked)-1]
			return b.CurrentTerm() == term && last.Term == term && last.LeadershipTransfer
		}
		time.Sleep(2 * time.Second)
		b.rely(b.State() == raft.Candidate && b.CurrentTerm() == 1, "the timer starts a pre-vote, which leaves the term alone")
		workaround.Campaign(b.Raft, "a", b.deliver)
		b.rely(campaignsIn(2), "a heartbeat and a TimeoutNow turn a pre-vote into an election")

		b.deliver(timeoutNow)
		b.still(campaignsIn(2), "a candidate ignores TimeoutNow")
		b.deliver(workaround.Heartbeat("", 2))
		b.still(b.State() == raft.Candidate, "after a TimeoutNow, a candidate ignores heartbeats of its own term")
		workaround.Campaign(b.Raft, "a", b.deliver)
		b.rely(campaignsIn(4), "a heartbeat of a newer term and a TimeoutNow start another election")
		_, leader := b.LeaderWithID()
		b.rely(leader == "" && b.LastIndex() == 10 && b.CommitIndex() == 0, "heartbeats from nobody leave no leader, and the log as it was")
	})
}

func TestHeartbeatQuietsAFollowerAndCommitsNothing(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.start()
		for range 10 {
			b.rely(b.accepts(workaround.Heartbeat("b", 2)), "a heartbeat needs no matching log")
			time.Sleep(700 * time.Millisecond)
			_, leader := b.LeaderWithID()
			b.rely(leader == "b" && b.State() == raft.Follower, "a heartbeat names the leader, and holds off the timer")
		}
		b.rely(b.LastIndex() == 10 && b.CommitIndex() == 0, "a heartbeat leaves the log as it was")
		b.rely(!b.accepts(workaround.Heartbeat("c", 1)), "an older term is refused")
	})
}

func TestAnswersToHeartbeatsCommitNothing(t *testing.T) {
	withLibrary(t, func(b *bare) {
		var heartbeats, withCommit atomic.Int64
		var refusing atomic.Bool
		b.onAppend = func(_ raft.ServerID, req *raft.AppendEntriesRequest) error {
			if workaround.IsHeartbeat(req) {
				heartbeats.Add(1)
				withCommit.Add(int64(req.LeaderCommitIndex))
			} else if refusing.Load() {
				return errAway
			}
			return nil
		}
		b.lead()
		time.Sleep(2 * time.Second)
		refusing.Store(true)
		b.Apply([]byte("x"), 0)
		time.Sleep(3 * time.Second)
		b.rely(heartbeats.Load() > 0 && withCommit.Load() == 0, "heartbeats, and no appends, have neither entries nor a previous entry")
		b.rely(b.State() == raft.Leader && b.CommitIndex() == 11 && b.LastIndex() == 12, "their answers keep a leader in office, and commit nothing")
	})
}

func TestVoterRefusesANewcomerUnlessItsIDIsLeftOut(t *testing.T) {
	for _, newcomer := range []string{"stranger", "learner"} {
		withLibrary(t, func(b *bare) {
			b.start()
			vote := func(from string, term, last uint64, preVote, ahead bool) bool {
				req := raft.RequestVoteRequest{RPCHeader: workaround.Header(from), Term: term, LastLogIndex: last, LastLogTerm: 1}
				_, granted := workaround.Vote(b.Raft, b.deliver, req, preVote, ahead)
				return granted
			}
			b.still(!vote(newcomer, 2, 11, true, false) && !vote(newcomer, 2, 11, false, false), "only known voters get votes and pre-votes")
			noID := &raft.RequestPreVoteRequest{RPCHeader: workaround.Header(newcomer), Term: 2, LastLogIndex: 11, LastLogTerm: 1}
			noID.ID = nil
			b.still(!b.deliver(noID).(*raft.RequestPreVoteResponse).Granted, "a pre-vote needs an id")

			b.rely(vote(newcomer, 3, 11, true, true) && b.CurrentTerm() < 3, "a newcomer gets a pre-vote, which changes nothing")
			b.rely(!vote(newcomer, 3, 9, false, true), "without an id, a worse log is still refused")
			b.rely(vote(newcomer, 3, 11, false, true), "without an id, the members are not checked")
			b.rely(!vote("b", 3, 11, false, true) && !vote("other", 3, 11, false, true), "that vote is the only one of its term")
			b.rely(!vote(newcomer, 2, 11, true, true), "an older term gets no pre-vote")
			b.deliver(workaround.Heartbeat("b", 4))
			b.rely(!vote(newcomer, 5, 11, true, true) && !vote(newcomer, 5, 11, false, true), "a voter that has a leader refuses a newcomer")
		})
	}
}

func TestFollowerCommitsItsStaleTailUnlessTheCommitIsLimited(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.start()
		req := appendAfter(2, 1, entries(1, 3, 4))
		req.LeaderCommitIndex = 10
		limited := *req
		workaround.LimitCommit(&limited)
		b.rely(b.accepts(&limited) && b.CommitIndex() == 4, "a follower commits no more than it is told to")
		b.still(b.accepts(req) && b.CommitIndex() == 10, "a follower commits entries that the append has not matched")
	})
}

func TestFollowerCannotMatchEntriesThatOnlyItsSnapshotHolds(t *testing.T) {
	withLibrary(t, func(b *bare) {
		b.compact(5)
		b.start()
		b.still(!b.accepts(appendAfter(5, 1, entries(1, 6, 6))), "the snapshot's last entry is not matched once the log goes on from it")
		b.still(!b.accepts(appendAfter(3, 1, entries(1, 4, 6))), "an append that starts inside the snapshot is refused")
		skipping := func(req *raft.AppendEntriesRequest) bool {
			workaround.SkipCompacted(req, 5)
			return b.accepts(req)
		}
		b.rely(skipping(appendAfter(1, 1, entries(1, 2, 3))) && b.LastIndex() == 10, "an append with nothing left in it cuts nothing off")
		b.rely(!skipping(appendAfter(6, 2, entries(2, 7, 7))), "an entry in the log is matched as ever")
		b.rely(skipping(appendAfter(3, 1, append(entries(1, 4, 6), entries(2, 7, 8)...))) && b.LastIndex() == 8,
			"without a previous entry, each entry is still compared and a stale tail replaced")
		older := appendAfter(5, 1, entries(1, 6, 9))
		older.Term = 1
		b.rely(!skipping(older), "without a previous entry, an older term is still refused")
	})
}

func TestMalformedConfigurationIsAPanic(t *testing.T) {
	withLibrary(t, func(b *bare) {
		bad, good := []byte{0xc1}, raft.EncodeConfiguration(members())
		b.still(panics(func() { raft.DecodeConfiguration(bad) }), "DecodeConfiguration panics")
		acceptable := func(data []byte) bool {
			return workaround.Acceptable(&raft.Log{Type: raft.LogConfiguration, Data: data})
		}
		b.rely(acceptable(good) && !acceptable(bad), "the panic is how to tell")
	})
}

func TestLeaderWritesOnlyAcceptableEntries(t *testing.T) {
	withLibrary(t, func(b *bare) {
		var stored, acceptable atomic.Int64
		b.log.onStore = func(list []*raft.Log) {
			for _, entry := range list {
				if stored.Add(1); workaround.Acceptable(entry) {
					acceptable.Add(1)
				}
			}
		}
		b.lead()
		b.must(b.Apply(nil, 0).Error())
		b.must(b.AddVoter("learner", "learner", 0, 0).Error())
		b.must(b.RemoveServer("c", 0, 0).Error())
		b.rely(stored.Load() == 4 && acceptable.Load() == 4, "a leader writes only no-ops, commands and configurations")
	})
}
