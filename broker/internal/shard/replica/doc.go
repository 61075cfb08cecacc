// Package replica runs this node's copies of shards: the replica's end of the links in
// package shard.
//
// A Replica applies a log to a queue.Machine. The log is a Raft group's or, for the node's own
// classic queues, a plain file. While it leads, it packs the items that links send into entries,
// and sends back what the machine reports. A Set owns the replicas of a node.
//
// Invariant: a report leaves a replica only once the entries that it depends on are durable.
//
// Each lock guards the state of one type, and none is held while another is taken, a message is
// sent or an observer is told. Only the function given to View runs under a lock, the machine's.
package replica
