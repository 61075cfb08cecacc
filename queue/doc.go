// Package queue decides what the queues and streams of one shard do with a
// command, and keeps the files that hold their messages.
//
// Invariant: two Machines that apply the same entries hold the same state and
// say the same things, whenever either was snapshotted and restored. So a Machine
// has no clock, lock or randomness: time is inside the entry. It reaches message
// bytes only through its Store, and cannot tell memory from disk.
//
// Machine.Apply takes an entry of commands and answers each node with a report, both
// in the terms of package wire. It parses no protocol: see Formats. One goroutine at
// a time owns a Machine and its Store.
//
// The package is exported for Warren's other packages. Programs that embed a
// broker need only package broker.
package queue
