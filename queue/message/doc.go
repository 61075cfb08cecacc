// Package message is a message as Warren stores it and passes it between nodes: the
// publisher's bytes, and the few facts about them that a queue goes by.
//
// It reads no protocol's properties. A decoded Message borrows the bytes that it was
// decoded from, so whoever keeps one beyond them takes a Clone.
package message
