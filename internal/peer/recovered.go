package peer

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// The identity of a cluster that was recovered from one node of another is
//
//	FIRST-recovered-COUNT-RANDOM
//
// so that the nodes left behind, which it refuses, can tell their operator what has happened.
const recoveredMark = "-recovered-"

// RecoveredCluster returns a new identity for a cluster that replaces the given one.
func RecoveredCluster(replaced string) string {
	first, recoveries := ancestry(replaced)
	return fmt.Sprintf("%s%s%d-%.8s", first, recoveredMark, recoveries+1, rand.Text())
}

func ancestry(cluster string) (first string, recoveries int) {
	first, rest, _ := strings.Cut(cluster, recoveredMark)
	_, _ = fmt.Sscanf(rest, "%d-", &recoveries) // A cluster that was never recovered has no count.
	return first, recoveries
}

// otherCluster says why a peer is refused whose identity differs from ours.
func otherCluster(ours, theirs string) error {
	ourFirst, ourRecoveries := ancestry(ours)
	theirFirst, theirRecoveries := ancestry(theirs)
	var why string
	switch {
	case ourFirst != theirFirst:
	case ourRecoveries < theirRecoveries:
		why = ": `warren cluster recover` has replaced this node's cluster by that one. To join it, stop this node and empty its data directory"
	case ourRecoveries > theirRecoveries:
		why = ": `warren cluster recover` has left that node behind, and it can join only with an empty data directory"
	default:
		why = ": `warren cluster recover` was run on both. Keep one, and empty the other's data directory"
	}
	return fmt.Errorf("it belongs to another cluster (%q, and this is %q)%s", theirs, ours, why)
}
