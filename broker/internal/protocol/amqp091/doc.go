// Package amqp091 speaks AMQP 0-9-1. It turns frames into calls on package core, and
// what the core delivers and confirms into frames.
//
// Each socket has one reader goroutine, and a writer only while there is output.
// A channel's frames are handled by its owner: the reader for publishes, acks and
// gets that were read ahead for, or a worker goroutine from the first method that may wait until the
// channel has caught up, so that one channel's wait does not hold up the others.
//
// A connection has one lock, for its output and its tables of channels and consumers.
// The core's sinks take it, so the core is never called while it is held.
package amqp091
