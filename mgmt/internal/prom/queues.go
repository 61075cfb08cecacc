package prom

import (
	"slices"

	"github.com/warrenmq/warren/broker/admin"
)

// families maps the names that /detailed takes to what they send for a queue.
var families = map[string]func(*scrape, admin.QueueMetrics, []string){
	"queue_coarse_metrics":   (*scrape).depth,
	"queue_consumer_count":   (*scrape).consumers,
	"queue_metrics":          (*scrape).contents,
	"queue_delivery_metrics": (*scrape).flow,
}

func (s *scrape) queue(q admin.QueueMetrics, labels ...string) {
	for _, send := range families {
		send(s, q, labels)
	}
}

// totals leaves out the gauges while a shard is missing from them. A gap in a graph
// is seen for what it is, whereas a low depth would end an alert or scale workers down.
func (s *scrape) totals(m admin.Metrics) {
	if m.UnreadShards > 0 {
		s.flow(m.QueueTotals, nil)
	} else {
		s.queue(m.QueueTotals)
	}
}

func (s *scrape) unread(m admin.Metrics) {
	s.count("warren_shards_unread", "Shards that this node leads and could not read for this scrape", int64(m.UnreadShards))
}

func (s *scrape) detailed(m admin.Metrics, wanted, vhosts []string) {
	s.identity(m, "detailed")
	s.infix = "detailed_"
	s.unread(m)
	if slices.Contains(wanted, "queue_metrics") {
		wanted = append(wanted, "queue_consumer_count")
	}
	for name, send := range families {
		if !slices.Contains(wanted, name) {
			continue
		}
		for q := range m.Queues {
			if len(vhosts) == 0 || slices.Contains(vhosts, q.VHost) {
				send(s, q, []string{"vhost", q.VHost, "queue", q.Name})
			}
		}
	}
}

func (s *scrape) depth(q admin.QueueMetrics, labels []string) {
	s.count("queue_messages", "Messages in any state", q.Ready+q.Unacked+q.Delayed+q.DeadLetters, labels...)
	s.count("queue_messages_ready", "Messages ready for delivery", q.Ready, labels...)
	s.count("queue_messages_unacked", "Messages delivered and not yet acknowledged", q.Unacked, labels...)
	s.value("warren_queue_oldest_message_age_seconds", "Age of the oldest ready or unacknowledged message", q.OldestAge.Seconds(), labels...)
	s.value("warren_queue_drain_time_seconds", "Time to empty at the present pace; +Inf if not shrinking", q.DrainSeconds, labels...)
}

func (s *scrape) consumers(q admin.QueueMetrics, labels []string) {
	s.count("queue_consumers", "Consumers of queues that this node leads", q.Consumers, labels...)
}

func (s *scrape) contents(q admin.QueueMetrics, labels []string) {
	s.count("queue_messages_bytes", "Bytes of ready and unacknowledged bodies", q.ReadyBytes+q.UnackedBytes, labels...)
	s.count("queue_messages_ready_bytes", "Bytes of ready bodies", q.ReadyBytes, labels...)
	s.count("queue_messages_unacked_bytes", "Bytes of unacknowledged bodies", q.UnackedBytes, labels...)
	s.count("warren_queue_messages_delayed", "Messages waiting for a retry or a scheduled time", q.Delayed, labels...)
	s.count("warren_queue_dead_letters_waiting", "Dead letters that their target has not confirmed", q.DeadLetters, labels...)
	s.count("warren_queue_messages_parked", "Messages that cannot be delivered, and wait for an operator", q.Parked, labels...)
	s.count("warren_queue_deduplication_keys", "Keys that are remembered for deduplication", q.DeduplicationKeys, labels...)
}

func (s *scrape) flow(q admin.QueueMetrics, labels []string) {
	s.count("queue_messages_published_total", "Messages enqueued", q.Published, labels...)
	s.count("queue_messages_delivered_total", "Messages delivered", q.Delivered, labels...)
	s.count("queue_messages_acked_total", "Messages acknowledged", q.Acked, labels...)
	s.count("queue_messages_redelivered_total", "Deliveries flagged as redelivered", q.Redelivered, labels...)
	s.count("warren_queue_messages_dead_lettered_total", "Messages dead-lettered", q.DeadLettered, labels...)
	s.count("warren_queue_messages_dropped_total", "Messages expired, rejected or pushed out with no dead-letter exchange", q.Dropped, labels...)
}
