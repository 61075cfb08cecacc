package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/localapi"
)

const (
	// absenceInterval is how often a node that waits for an election looks at what that waits for.
	absenceInterval = 2 * clock.Beat
	// emptyPeersLife covers the time from one round of hellos to the next.
	emptyPeersLife = renewalInterval + 2*helloTimeout
)

// emptyPeers are those that told a member, in one round of hellos, that they have no cluster's data.
type emptyPeers struct {
	names []string
	at    time.Time
}

// explainAbsences says whom elections wait for, until the node serves and has no stale replica.
func (c *Cluster) explainAbsences(ctx context.Context) {
	var said string
	var saidAt time.Time
	say := func(text string) {
		if text != "" {
			c.log.Warn(text)
		}
		said, saidAt = text, time.Now()
		_ = localapi.NoteWaiting(c.settings.FS, c.settings.DataDir, text) // The log has it too.
	}
	for stale := true; stale && clock.Sleep(ctx, absenceInterval); {
		stale = !c.joined.Load()
		var absent []string
		for _, group := range c.groups() {
			status := group.Status()
			stale, absent = stale || status.Stale, append(absent, status.Absent...)
		}
		if text := c.describeWait(absent); text != said || text != "" && time.Since(saidAt) > waitLogInterval {
			say(text)
		}
	}
	if said != "" {
		say("")
	}
}

// describeWait says what an operator must do for there to be an election, if anything.
func (c *Cluster) describeWait(absent []string) string {
	return cmp.Or(c.describeLostMajority(), c.describeAbsence(absent))
}

func (c *Cluster) describeLostMajority() string {
	empty, status := c.emptyPeers.Load(), c.group.Load().Status()
	if empty == nil || time.Since(empty.at) > emptyPeersLife || status.Leader != "" || c.Current() {
		return ""
	}
	var lost []string
	voters := 0
	for _, m := range status.Members {
		if !m.Voter {
			continue
		}
		if voters++; slices.Contains(empty.names, m.Name) {
			lost = append(lost, m.Name)
		}
	}
	if len(lost) == 0 || voters-len(lost) > voters/2 {
		return ""
	}
	return listNames(lost) + " came back with empty data directories, and the other members are no majority. " +
		"Put their data back. If it is lost for good, stop the node with the newest data and run `warren cluster recover` on it."
}

func (c *Cluster) describeAbsence(absent []string) string {
	if len(absent) == 0 {
		return ""
	}
	if len(c.group.Load().Status().Members) == 1 {
		return fmt.Sprintf("Waiting for %s: this node runs on a copy of its data directory from when it was alone, and the cluster may have grown since. "+
			"Start %[1]s. If it has not grown, restart this node without them in --peers.", listNames(absent))
	}
	return fmt.Sprintf("Waiting for %s: a member runs on a copy of its data directory, which may lack confirmed messages, so an election needs all members. "+
		"Start %[1]s. A node whose data is lost for good can start empty, which gives up what only it had. "+
		"If most nodes are lost and none has been recovered yet, stop the one with the newest data and run `warren cluster recover` on it.", listNames(absent))
}

func listNames(names []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
}
