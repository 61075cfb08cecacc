package manage

import (
	"math"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/queue"
)

// The columns of a queue's row. Peers exchange them by number: only add to the end.
const (
	colMessages = iota
	colReady
	colUnacked
	colDelayed
	colOutbox
	colReadyBytes
	colUnackedBytes
	colConsumers
	colPublish
	colDeliverGet
	colDeliver
	colDeliverNoAck
	colGet
	colGetNoAck
	colGetEmpty
	colRedeliver
	colAck
	colDeadLetter
	colDrop
	colRefuse
	colDuplicate
	colForgotten
	colParked // A count, like those before colPublish.
	colKeys   // A count too.
	queueWidth
)

// queueCounters names the columns from colPublish up to colParked, as message_stats shows them.
var queueCounters = []string{
	"publish", "deliver_get", "deliver", "deliver_no_ack", "get", "get_no_ack", "get_empty", "redeliver", "ack",
	"dead_letter", "drop", "refuse", "duplicate", "deduplication_forgotten",
}

type queueRow [queueWidth]int64

func rowOf(info *queue.Info) queueRow {
	row := queueRow{
		colMessages: info.Ready + info.Unacked + info.Delayed + info.Outbox,
		colReady:    info.Ready, colUnacked: info.Unacked, colDelayed: info.Delayed, colOutbox: info.Outbox, colParked: info.Parked,
		colReadyBytes: info.ReadyBytes, colUnackedBytes: info.UnackedBytes, colConsumers: int64(info.Consumers),
		colPublish:    int64(info.Published),
		colDeliverGet: int64(info.Delivered + info.DeliveredNoAck + info.Got + info.GotNoAck),
		colDeliver:    int64(info.Delivered), colDeliverNoAck: int64(info.DeliveredNoAck),
		colGet: int64(info.Got), colGetNoAck: int64(info.GotNoAck), colGetEmpty: int64(info.GotEmpty),
		colRedeliver: int64(info.Redelivered), colAck: int64(info.Acked),
		colRefuse: int64(info.Refused), colDuplicate: int64(info.Duplicates), colForgotten: int64(info.DeduplicationForgotten),
		colKeys: info.DeduplicationKeys,
	}
	for reason := range info.DeadLettered {
		row[colDeadLetter] += int64(info.DeadLettered[reason])
		row[colDrop] += int64(info.Dropped[reason])
	}
	return row
}

// clientCounters names the columns of clientRow.
var clientCounters = []string{
	"publish", "confirm", "return_unroutable", "drop_unroutable",
	"deliver_get", "deliver", "deliver_no_ack", "get", "get_no_ack", "get_empty", "redeliver", "ack",
}

var churnCounters = []string{"connection_created", "connection_closed", "channel_created", "channel_closed", "queue_declared", "queue_created", "queue_deleted"}

func signed(counts ...uint64) []int64 {
	row := make([]int64, len(counts))
	for i, n := range counts {
		row[i] = int64(n)
	}
	return row
}

// sampleTimes says when to sample lengths, and when counters.
type sampleTimes [2][]int64

const (
	forLengths = iota
	forCounters
)

func sampleTimesAt(now time.Time, h admin.History) sampleTimes {
	return sampleTimes{stats.Times(now, h.Lengths.Age, h.Lengths.Step), stats.Times(now, h.MessageRates.Age, h.MessageRates.Step)}
}

func (t sampleTimes) count() int { return len(t[forLengths]) + len(t[forCounters]) }

// lists is the argument of Table.Read.
func (t sampleTimes) lists() [][]int64 {
	if t.count() == 0 {
		return nil
	}
	return t[:]
}

func (t sampleTimes) details(r stats.Reading, list, column int) admin.Details {
	details := admin.Details{Rate: math.Round(r.Rate(column)*100) / 100}
	if list == forCounters {
		details.Rate = max(details.Rate, 0) // A node that restarts counts from 0 again.
	}
	times, past := t[list], r.Past(list, column)
	if len(times) == 0 {
		return details
	}
	details.Trend = &admin.Trend{Samples: []admin.Sample{}}
	past = past[:min(len(past), len(times))]
	for i, value := range past {
		details.Samples = append(details.Samples, admin.Sample{Sample: value, Timestamp: times[i]})
		details.Avg += float64(value) / float64(len(past))
	}
	if last := len(past) - 1; last > 0 {
		details.AvgRate = float64(past[0]-past[last]) * 1000 / float64(times[0]-times[last])
	}
	return details
}

func (t sampleTimes) depth(r stats.Reading) admin.Depth {
	return admin.Depth{
		Messages: r.Value(colMessages), MessagesDetails: t.details(r, forLengths, colMessages),
		Ready: r.Value(colReady), ReadyDetails: t.details(r, forLengths, colReady),
		Unacked: r.Value(colUnacked), UnackedDetails: t.details(r, forLengths, colUnacked),
	}
}

// flow shows the columns from first on under the given names.
func (t sampleTimes) flow(r stats.Reading, first int, names []string) admin.Flow {
	flow := make(admin.Flow, 2*len(names))
	for i, name := range names {
		flow[name], flow[name+"_details"] = r.Value(first+i), t.details(r, forCounters, first+i)
	}
	return flow
}

// flowIfAny is nil until there has been traffic, as in RabbitMQ.
func (t sampleTimes) flowIfAny(r stats.Reading, first int, names []string) admin.Flow {
	for i := range names {
		if r.Value(first+i) != 0 {
			return t.flow(r, first, names)
		}
	}
	return nil
}
