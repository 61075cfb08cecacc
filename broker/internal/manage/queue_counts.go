package manage

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

// viewStride is how many queues are read at a time. The shard applies nothing meanwhile.
const viewStride = 128

// queueCounter fetches the counts of queues from the nodes that speak for their shards.
type queueCounter struct {
	rows   peers.Question[rowsRequest, map[wire.ID]queueCounts]
	column peers.Question[columnRequest, []int64]
}

func newQueueCounter(p *peers.Peers, local *queueTrackers) *queueCounter {
	return &queueCounter{peers.NewQuestion(p, "queue-rows", local.localQueueRows), peers.NewQuestion(p, "queue-column", local.localQueueColumn)}
}

// queueCounts is what a shard knows of one queue.
type queueCounts struct {
	stats.Reading
	OldestAge int64 `json:"oldest_age,omitempty"`
	// Active is the single active consumer.
	Active queue.ConsumerKey `json:"active,omitzero"`
}

type rowsRequest struct {
	Queues map[shard.ID][]wire.ID `json:"queues"`
	Times  sampleTimes            `json:"times"`
}

// localQueueRows leaves out the queues of a shard that cannot be read.
func (ts *queueTrackers) localQueueRows(ctx context.Context, request rowsRequest) map[wire.ID]queueCounts {
	rows := map[wire.ID]queueCounts{}
	for id, queues := range request.Queues {
		_ = ts.withTracker(ctx, id, func(t *queueTracker) error {
			for some := range slices.Chunk(queues, viewStride) {
				if err := ts.readRows(t, some, request.Times, rows); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return rows
}

func (ts *queueTrackers) readRows(t *queueTracker, queues []wire.ID, times sampleTimes, rows map[wire.ID]queueCounts) error {
	counts := make([]queueCounts, len(queues))
	err := t.replica.View(func(machine *queue.Machine) error {
		for i, id := range queues {
			// A shard hears of a queue at its first use. Until then it is empty.
			if info, used := machine.Info(id); used {
				t.note(&info)
				counts[i].Active, _ = machine.ActiveConsumer(id)
			}
		}
		return nil
	})
	now := ts.clock.Now()
	for i := 0; i < len(queues) && err == nil; i++ {
		counts[i].Reading = t.queues.Read(queues[i], now, times.lists()...)
		if counts[i].OldestAge, err = t.oldestAge(queues[i], counts[i].Values, now); err == nil {
			rows[queues[i]] = counts[i]
		}
	}
	return err
}

// count asks each queue's shard. A queue whose shard gives no answer is absent.
func (c *queueCounter) count(ctx context.Context, s *peers.Survey, queues []*topology.Queue, times sampleTimes) map[wire.ID]queueCounts {
	requests := map[string]rowsRequest{}
	for _, q := range queues {
		node := s.Place(q.Shard).Source
		if !s.Answers(node) {
			continue
		}
		if requests[node].Queues == nil {
			requests[node] = rowsRequest{map[shard.ID][]wire.ID{}, times}
		}
		id := shard.ID(q.Shard)
		requests[node].Queues[id] = append(requests[node].Queues[id], q.ID)
	}
	counts := make(map[wire.ID]queueCounts, len(queues))
	answers := c.rows.Ask(ctx, requests)
	for node := range requests {
		if answers[node] == nil {
			s.GiveUpOn(node)
		}
		maps.Copy(counts, answers[node])
	}
	return counts
}

func (t sampleTimes) queueStats(c queueCounts) *admin.QueueStats {
	shown := &admin.QueueStats{
		Depth: t.depth(c.Reading), Delayed: c.Value(colDelayed), DeadLetters: c.Value(colOutbox), Parked: c.Value(colParked),
		Bytes: c.Value(colReadyBytes) + c.Value(colUnackedBytes), ReadyBytes: c.Value(colReadyBytes), UnackedBytes: c.Value(colUnackedBytes),
		Consumers: c.Value(colConsumers), OldestAge: c.OldestAge, Flow: t.flowIfAny(c.Reading, colPublish, queueCounters),
		DeduplicationKeys: c.Value(colKeys),
	}
	if drain := drainTime(shown.Messages, c.Rate(colMessages)); drain != never {
		shown.DrainTime = &drain
	}
	return shown
}

const never = math.MaxInt64

// drainTime is in milliseconds.
func drainTime(messages int64, rate float64) int64 {
	if messages == 0 {
		return 0
	} else if rate >= 0 {
		return never
	}
	return int64(float64(messages) / -rate * 1000)
}

// measure is a number that queues can be ordered by.
type measure struct {
	Kind   measureKind `json:"kind"`
	Column int         `json:"column"`
}

type measureKind string

const (
	byValue measureKind = "value"
	byRate  measureKind = "rate"
	byBytes measureKind = "bytes"
	byAge   measureKind = "age"
	byDrain measureKind = "drain"
)

// measures maps the JSON fields of admin.QueueStats to their measures.
func measures() map[string]measure {
	all := map[string]measure{
		"message_bytes": {Kind: byBytes}, "oldest_message_age_ms": {Kind: byAge}, "drain_time_ms": {Kind: byDrain},
		"messages_parked": {byValue, colParked}, "deduplication_keys": {byValue, colKeys},
	}
	names := []string{
		"messages", "messages_ready", "messages_unacknowledged", "messages_delayed", "messages_dlx",
		"message_bytes_ready", "message_bytes_unacknowledged", "consumers",
	}
	for _, counter := range queueCounters {
		names = append(names, "message_stats."+counter)
	}
	for column, name := range names {
		all[name], all[name+"_details.rate"] = measure{byValue, column}, measure{byRate, column}
	}
	return all
}

type columnRequest struct {
	Shards []shard.ID `json:"shards"`
	measure
}

// localQueueColumn answers with id, number, id, number, for each number other than 0.
func (ts *queueTrackers) localQueueColumn(ctx context.Context, request columnRequest) (pairs []int64) {
	if request.Column < 0 || request.Column >= queueWidth {
		return nil
	}
	for _, id := range request.Shards {
		// The queues of a shard that cannot be read sort as if they were empty.
		_ = ts.withTracker(ctx, id, func(t *queueTracker) (err error) {
			if err = t.refresh(); err != nil {
				return err
			}
			var values, scratch queueRow
			now := ts.clock.Now()
			for id, row := range t.queues.All(values[:]) {
				number := row[request.Column]
				switch request.Kind {
				case byRate:
					number = int64(1000 * t.queues.Rate(id, request.Column, now, scratch[:]))
				case byBytes:
					number = row[colReadyBytes] + row[colUnackedBytes]
				case byDrain:
					number = drainTime(row[colMessages], t.queues.Rate(id, colMessages, now, scratch[:]))
				case byAge:
					if number, err = t.oldestAge(id, row, now); err != nil {
						return err
					}
				}
				if number != 0 {
					pairs = append(pairs, int64(id), number)
				}
			}
			return nil
		})
	}
	return pairs
}

func (c *queueCounter) measure(ctx context.Context, s *peers.Survey, by measure) map[wire.ID]int64 {
	requests := map[string]columnRequest{}
	for node, shards := range s.Sources() {
		requests[node] = columnRequest{shards, by}
	}
	answers, total := c.column.Ask(ctx, requests), 0
	for _, pairs := range answers {
		total += len(pairs) / 2
	}
	numbers := make(map[wire.ID]int64, total)
	for _, pairs := range answers {
		for i := 0; i+1 < len(pairs); i += 2 {
			numbers[wire.ID(pairs[i])] = pairs[i+1]
		}
	}
	return numbers
}
