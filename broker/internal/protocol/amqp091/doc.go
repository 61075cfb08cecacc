// Package amqp091 serves AMQP 0-9-1 connections. It turns methods into calls
// on package core and commands on shard links, and their events into frames.
//
// Invariant: every delivery that a channel receives is settled once, or given
// back when the channel closes; every publish in confirm mode is answered once.
//
// Each socket has one reader goroutine, and a writer only while there is output.
// A channel's frames are handled by its owner: the reader for publishes and
// acks, or a worker goroutine from the first method that may wait until the
// channel has caught up, so that one channel's wait does not hold up the others.
//
// A connection has one lock, for its output and for all that shards call back
// into. Nothing waits while holding it. It is taken after the server's lock and
// before a link's.
package amqp091
