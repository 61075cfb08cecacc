// Package format reads and edits the properties of stored messages, in the format that each
// was published in. It is the one place where a queue's messages meet a protocol.
package format
