// Package workaround holds all that raftstore does to hashicorp/raft beyond its documented use.
// Each part says what the library does, and why the way round it is safe. The tests drive the
// bare library, so an upgrade fails them if it changes what a part relies on, or makes it needless.
//
// raftstore also does without some of the library's features. That needs no code here, but the
// tests cover the reasons too:
//
//   - Futures can hang for ever after a shutdown, and proposals are dropped during a transfer.
//     So a proposal carries a number in Log.Extensions, the applier or a change of leader answers
//     it, and none is made during a transfer. A proposal succeeds only by being applied.
//   - VerifyLeader counts non-voters. The transport asks the voters itself.
//   - An instance that installs a snapshot remembers its stale tail, and then refuses all that
//     follows the snapshot. So the instance is stopped and another started, which is a restart.
//   - A candidate grants pre-votes for its own term, which splits the vote. The group turns those
//     into refusals. A refusal is always safe, and these end with the election.
//   - Each failure of the transport doubles the wait for the next try, up to 10 s. So the transport
//     waits out an outage, which to Raft is a slow network.
//   - Entries are replicated only after the leader has stored them, so the transport sends them
//     ahead. It holds the answers until Raft asks, and so nothing is committed any sooner than
//     the leader has stored it.
package workaround
