// Package format reads and edits the properties of stored messages, in the format that each
// was published in. It is the one place where a queue's messages meet a protocol: the machine
// imports none, and is given a Reader for the little that it cannot know otherwise.
//
// Invariant: what a Reader answers is replayed from logs, on every replica. For a given
// message it must stay the same in all releases.
package format
