// Package wire holds the commands that a node sends to a shard's machine, and the reports
// that it gets back.
//
// A node writes commands into a Batch. The shard's leader packs batches into a log entry,
// and the machine of package queue answers each node with a Report of numbered Events.
//
// Invariant: every encoding here is stored in logs or backups, so it can only be added to,
// and what a feature level adds is written only once the cluster has reached that level.
package wire
