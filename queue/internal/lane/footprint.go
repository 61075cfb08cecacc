package lane

import "unsafe"

// GapBytes is the memory for one gap between unreleased sequences, in a tree whose nodes are two thirds full.
const GapBytes = 24

// Gaps counts the released runs that follow an unreleased one. It is the same on every replica.
func (l *Lane) Gaps() int64 { return l.live.runs }

// Footprint estimates the memory that grows with the lane's records: its gaps and its references.
func (l *Lane) Footprint() int64 {
	return l.live.runs*GapBytes + int64(len(l.references.runs))*int64(unsafe.Sizeof(referenceRun{}))
}
