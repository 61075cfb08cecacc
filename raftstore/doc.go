// Package raftstore keeps durable, replicated logs. It knows nothing about messages.
//
// A Host runs a node's Groups: each is a replica of a Raft group, with a Machine
// that applies its entries. Log and Snapshots are the files behind a Group, and
// also serve without Raft.
//
// Invariants:
//   - An entry reported durable survives power loss. Recovery may cut off an
//     unsynced tail; damage before it is disk.ErrCorrupt, never a shorter log.
//   - A Machine sees an entry only after a majority of voters has fsynced it.
//   - A replica that may have lost entries takes no part in elections until it
//     has caught up with a leader. One on a copy of its files makes an exception for
//     an election that all members attend.
//   - After a storage error a replica sends, stores and applies nothing more.
package raftstore
