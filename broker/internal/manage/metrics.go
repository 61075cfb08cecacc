package manage

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/alarm"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

// metricsService gives the numbers that Prometheus scrapes.
type metricsService struct {
	cluster     *cluster.Cluster
	clients     *clients.Registry
	queues      *queueTrackers
	readers     *streams.Service
	alarms      *alarm.Monitor
	settings    *settings.Settings
	clusterName func() string
	started     time.Time
}

func (svc *metricsService) Metrics() admin.Metrics {
	state := svc.cluster.State()
	metrics := admin.Metrics{
		Node: svc.cluster.Name(), ClusterName: svc.clusterName(), ClusterID: state.Layout.ClusterID, Uptime: svc.settings.Clock.Now().Sub(svc.started),
		Resources: svc.alarms.Resources(), Blocked: len(svc.alarms.Alarms()) > 0, Replicas: showReplicas(svc.cluster.Replicas()),
		Meter: svc.settings.Meter, Protocols: protocolMetrics(svc.clients.Totals()), ReadersOvertaken: svc.readers.Overtaken(),
		BatchesExpanded: svc.readers.Expansions(), Damage: damageMetrics(svc.cluster.Replicas()),
	}
	for _, n := range state.Layout.Nodes() {
		if !svc.cluster.Reachable(n.ID) {
			metrics.UnreachablePeers++
		}
	}
	metrics.Features = svc.cluster.FeatureStatus()
	metrics.ClockSkew, _ = svc.cluster.ClockSkew(metrics.Node) // A node always answers itself.
	leading := svc.cluster.Replicas().Leading()
	led := readShards(context.Background(), svc.queues, leading, svc.readLedShard)
	metrics.UnreadShards = len(leading) - len(led)
	for _, part := range led {
		metrics.Groups = append(metrics.Groups, part.groups...)
	}
	total := svc.queues.led.read()
	var oldest, slowest int64
	for q := range state.Queues() {
		if q.DelayQueue || !slices.Contains(leading, shard.ID(q.Shard)) {
			continue
		}
		metrics.QueueCount++
		if part := led[shard.ID(q.Shard)]; part != nil {
			if r := part.queues[q.ID]; r != nil {
				oldest, slowest = max(oldest, r.age), max(slowest, r.drain)
				total[colParked] += r.row[colParked]
				total[colKeys] += r.row[colKeys]
				for column, value := range r.row[:colPublish] {
					total[column] += value
				}
			}
		}
	}
	metrics.QueueTotals = queueMetrics(admin.Ref{}, &agedRow{total, oldest, slowest})
	metrics.Queues = func(yield func(admin.QueueMetrics) bool) {
		for q := range state.Queues() {
			part := led[shard.ID(q.Shard)]
			if part != nil && !q.DelayQueue && !yield(queueMetrics(admin.Ref{Name: q.Name, VHost: q.VHost}, part.queues[q.ID])) {
				return
			}
		}
	}
	return metrics
}

// agedRow has an age and a drain time of 0 for a stream, whose old messages wait for nobody.
type agedRow struct {
	row        queueRow
	age, drain int64
}

type ledShard struct {
	queues map[wire.ID]*agedRow
	groups []admin.GroupMetrics
}

func (svc *metricsService) readLedShard(t *queueTracker) (*ledShard, error) {
	part := &ledShard{queues: map[wire.ID]*agedRow{}}
	state, now := svc.cluster.State(), svc.settings.Clock.Now()
	var scratch queueRow
	for id := range t.queues.Keys() {
		q, r := state.QueueByID(id), new(agedRow)
		if q == nil {
			continue
		}
		part.queues[id] = r
		t.queues.Values(id, r.row[:])
		var err error
		if q.Type != topology.Stream {
			r.drain = drainTime(r.row[colMessages], t.queues.Rate(id, colMessages, now, scratch[:]))
			r.age, err = t.oldestAge(id, r.row[:], now)
		} else {
			err = part.readGroups(t, q, now.UnixMilli())
		}
		if err != nil {
			return nil, err
		}
	}
	return part, nil
}

// readGroups lets the shard go on after each page, since every group can cost a read of the disk.
func (part *ledShard) readGroups(t *queueTracker, q *topology.Queue, nowMillis int64) error {
	for from := ""; ; {
		var page wire.StreamInfo
		err := t.replica.ViewMessages(func(machine *queue.Machine) (err error) {
			page, _, err = machine.StreamInfo(q.ID, from, nowMillis)
			return err
		})
		for _, group := range groupsOf(page) {
			part.groups = append(part.groups, admin.GroupMetrics{Stream: admin.Ref{Name: q.Name, VHost: q.VHost}, StreamGroup: group})
		}
		if from = page.NextGroup; err != nil || from == "" {
			return err
		}
	}
}

// queueMetrics takes nil for a queue that has never been used.
func queueMetrics(ref admin.Ref, r *agedRow) admin.QueueMetrics {
	if r == nil {
		return admin.QueueMetrics{Ref: ref}
	}
	row, drain := &r.row, float64(r.drain)/1000
	if r.drain == never {
		drain = math.Inf(1)
	}
	return admin.QueueMetrics{
		Ref: ref, Ready: row[colReady], Unacked: row[colUnacked], Delayed: row[colDelayed], DeadLetters: row[colOutbox], Parked: row[colParked],
		ReadyBytes: row[colReadyBytes], UnackedBytes: row[colUnackedBytes], Consumers: row[colConsumers],
		OldestAge: time.Duration(r.age) * time.Millisecond, DrainSeconds: drain,
		Published: row[colPublish], Delivered: row[colDeliverGet], Acked: row[colAck], Redelivered: row[colRedeliver],
		DeadLettered: row[colDeadLetter], Dropped: row[colDrop], DeduplicationKeys: row[colKeys],
	}
}

func protocolMetrics(totals *clients.Totals) (protocols []admin.ProtocolMetrics) {
	for _, protocol := range slices.Sorted(maps.Keys(totals.Protocols)) {
		t, deliveries := totals.Protocols[protocol], map[string]admin.DeliveryMetrics{}
		for name, kind := range map[string]wire.Kind{topology.Classic: wire.Classic, topology.Quorum: wire.Quorum, topology.Stream: wire.Stream} {
			n := t.Deliveries[kind]
			deliveries[name] = admin.DeliveryMetrics{
				ConsumeManualAck: int64(n.Delivered), ConsumeAutoAck: int64(n.DeliveredNoAck), GetManualAck: int64(n.Got), GetAutoAck: int64(n.GotNoAck),
				GetEmpty: int64(n.GotEmpty), Redelivered: int64(n.Redelivered), Acked: int64(n.Acked),
			}
		}
		protocols = append(protocols, admin.ProtocolMetrics{
			Protocol: protocol, ConnectionsOpened: int64(t.ConnectionsOpened), ConnectionsClosed: int64(t.ConnectionsClosed),
			ChannelsOpened: int64(t.ChannelsOpened), ChannelsClosed: int64(t.ChannelsClosed),
			Publishers: int64(t.Publishers), Consumers: int64(t.Consumers), BytesReceived: int64(t.BytesIn), BytesSent: int64(t.BytesOut),
			Received: int64(t.Published), ReceivedInConfirmMode: int64(t.Confirmable), Routed: int64(t.Routed), Confirmed: int64(t.Confirmed),
			UnroutableDropped: int64(t.Dropped), UnroutableReturned: int64(t.Returned), Sizes: t.Sizes(), Deliveries: deliveries,
		})
	}
	return protocols
}
