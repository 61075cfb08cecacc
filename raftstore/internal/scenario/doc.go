// Package scenario tests Raft groups as their users see them, over loopback TCP
// and crashable disks.
package scenario
