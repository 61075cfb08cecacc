package offline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

// maxNamed is how many queues one paragraph names.
const maxNamed = 1000

// Peers names the other members of the node's cluster.
func (d *Directory) Peers() (names []string) {
	for _, n := range d.node.State.Layout.Nodes() {
		if n.ID != d.node.Self.ID {
			names = append(names, n.Name)
		}
	}
	return names
}

// Contents says what the directory holds, by which an operator can choose among survivors.
func (d *Directory) Contents() string {
	text := fmt.Sprintf("%s holds node %s of cluster %s.\n", d.path, d.node.Self.Name, d.node.State.Layout.ClusterID)
	for _, s := range d.shards {
		if s.replica == nil {
			continue
		}
		var messages int64
		_ = s.replica.Queues(func(_ *queue.Machine, info queue.Info) bool { // It fails only for a replica that has halted.
			messages += info.Ready + info.Unacked + info.Delayed + info.Parked
			return true
		})
		if _, classic := s.id.Local(); classic {
			text += fmt.Sprintf("  classic queues: %d messages\n", messages)
		} else {
			text += fmt.Sprintf("  %s: %d messages, up to entry %d of term %d\n", shard.ID(s.id), messages, s.last.Index, s.last.Term)
		}
	}
	return text
}

// Gaps says, in a paragraph each, what the directory lacks or may lack of its cluster's data.
func (d *Directory) Gaps() (gaps []string) {
	if peers := d.Peers(); len(peers) > 0 {
		gaps = append(gaps, "This node may have been behind "+strings.Join(peers, ", ")+". The newest confirmed messages and declarations may be missing, "+
			"and acknowledged messages may return. Those of replicated queues are flagged as redelivered.")
	}
	if d.node.TopologyCatchingUp() {
		gaps = append(gaps, "The topology had not caught up, so any queue, user or binding may be missing or out of date.")
	}
	queues := map[topology.ShardID][]string{}
	var ended []string
	for q := range d.node.State.Queues() {
		name := q.String()
		if q.DelayQueue {
			name = "delayed " + topology.DescribeExchange(q.VHost, q.Name)
		}
		if !q.EndsWithItsNode() {
			queues[q.Shard] = append(queues[q.Shard], name)
		} else if !q.Exclusive() {
			ended = append(ended, name)
		}
	}
	for _, s := range d.shards {
		if gap := d.gapIn(s); gap != "" && (len(queues[s.id]) > 0 || s.damage != nil) {
			gaps = append(gaps, gap+list(queues[s.id]))
		}
	}
	if len(ended) > 0 {
		gaps = append(gaps, "These queues are not durable, and are gone with their messages:"+list(ended))
	}
	return gaps
}

func (d *Directory) gapIn(s *storedShard) string {
	home, classic := s.id.Local()
	switch {
	case s.damage != nil:
		return fmt.Sprintf("A replica is damaged (%v). These come back empty:", s.damage)
	case s.replica == nil && classic:
		n, _ := d.node.State.Layout.Node(home)
		return fmt.Sprintf("The classic queues of %s are only on that node. These come back empty:", n.Name)
	case s.replica == nil:
		return fmt.Sprintf("This node has no replica of %s. These come back empty:", shard.ID(s.id))
	case s.catchingUp:
		return fmt.Sprintf("The replica of %s had not caught up. These may lack any of their messages:", shard.ID(s.id))
	}
	return ""
}

func list(names []string) (text string) {
	slices.Sort(names)
	for _, name := range names[:min(len(names), maxNamed)] {
		text += "\n    " + name
	}
	if len(names) > maxNamed {
		text += fmt.Sprintf("\n    and %d more", len(names)-maxNamed)
	}
	return text
}
