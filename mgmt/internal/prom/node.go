package prom

import (
	"runtime"
	"strconv"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/version"
)

func (s *scrape) node(m admin.Metrics, perObject bool) {
	if perObject {
		s.identity(m, "per-object")
		for q := range m.Queues {
			s.queue(q, "vhost", q.VHost, "queue", q.Name)
		}
	} else {
		s.identity(m, "aggregated")
		s.totals(m)
	}
	s.unread(m)
	for _, g := range m.Groups {
		labels := []string{"vhost", g.Stream.VHost, "queue", g.Stream.Name, "group", g.Name}
		s.value("warren_stream_group_lag_messages", "Messages that a consumer group has yet to acknowledge", float64(g.Lag), labels...)
		s.value("warren_stream_group_lag_seconds", "Age of the oldest message that a consumer group has yet to acknowledge", g.LagSeconds, labels...)
		s.value("warren_stream_group_parked_messages", "Messages that a consumer group has parked", float64(g.Parked), labels...)
	}
	s.value("erlang_uptime_seconds", "Time since the node started", m.Uptime.Seconds())
	s.count("queues", "Queues that this node leads", int64(m.QueueCount))
	s.value("queues_declared_total", "Queue declarations", float64(m.Meter.QueuesDeclared.Load()))
	s.value("queues_created_total", "Queues created", float64(m.Meter.QueuesCreated.Load()))
	s.value("queues_deleted_total", "Queues deleted", float64(m.Meter.QueuesDeleted.Load()))
	s.value("auth_attempts_failed_total", "Logins refused", float64(m.Meter.FailedLogins.Load()))
	s.count("unreachable_cluster_peers_count", "Members that this node has no connection to", int64(m.UnreachablePeers))
	s.resources(m.Resources)
	s.clients(m.Protocols)
	s.damage(m)

	s.flag("warren_publishers_blocked", "1 while an alarm on any node blocks this node's publishers", m.Blocked)
	s.out <- m.Meter.Fsync
	s.out <- m.Meter.Confirm
	s.count("warren_feature_level", "The feature level that the cluster has agreed on", int64(m.Features.FeatureLevel))
	s.count("warren_feature_level_nodes_behind", "Members that are older or unreachable, and so keep the feature level from rising", int64(len(m.Features.NodesBehind)))
	s.value("warren_clock_skew_seconds", "How far this node's clock is ahead of the time that a majority agrees on", m.ClockSkew.Seconds())
	s.value("warren_elections_total", "Times that this node became leader of a Raft group", float64(m.Meter.Elections.Load()))
	s.value("warren_dead_letters_dropped_total", "Dead letters that reached no queue", float64(m.Meter.DeadLettersDropped.Load()))
	s.value("warren_stream_readers_overtaken_total", "Times that retention removed messages before a reader had them", float64(m.ReadersOvertaken))
	s.value("warren_stream_batches_expanded_total", "Times that a sub-entry batch was expanded for AMQP readers or a browse", float64(m.BatchesExpanded))
	for _, r := range m.Replicas {
		shard := strconv.FormatUint(r.Shard, 10)
		s.flag("warren_shard_leader", "1 if this node leads the shard", r.Leader, "shard", shard)
		s.value("warren_shard_applied_index", "Last log entry that this replica has applied", float64(r.Applied), "shard", shard)
		s.value("warren_shard_awaited_members", "Absent members that an election waits for, because a replica runs on a copy", float64(r.Awaited), "shard", shard)
		if r.Leader {
			s.value("warren_shard_replica_lag_entries", "Log entries that the furthest follower lacks", float64(r.Lag), "shard", shard)
		}
	}
}

// identity is what every panel of RabbitMQ's dashboards joins on.
func (s *scrape) identity(m admin.Metrics, endpoint string) {
	s.value("identity_info", "Which node and cluster this is", 1,
		"rabbitmq_node", m.Node, "rabbitmq_cluster", m.ClusterName, "rabbitmq_cluster_permanent_id", m.ClusterID, "rabbitmq_endpoint", endpoint)
	s.value("build_info", "Versions; erlang_version holds Go's", 1,
		"rabbitmq_version", version.RabbitMQ, "erlang_version", runtime.Version(), "warren_version", version.Warren)
}

func (s *scrape) resources(r admin.Resources) {
	known := func(name, help string, value int64) {
		if value >= 0 {
			s.count(name, help, value)
		}
	}
	known("process_resident_memory_bytes", "Resident memory", r.MemoryUsed)
	known("resident_memory_limit_bytes", "Resident memory above which publishers are blocked", r.MemoryLimit)
	known("disk_space_available_bytes", "Free space under the data directory", r.DiskFree)
	known("disk_space_available_limit_bytes", "Free space below which publishers are blocked", r.DiskLimit)
	known("process_open_fds", "Open files and sockets", r.FilesUsed)
	known("process_max_fds", "Limit on open files and sockets", r.FilesLimit)
	for _, use := range r.MemoryUses {
		s.count("warren_memory_budget_bytes", "The part of the memory budget for a kind of use", use.Limit, "kind", use.Kind)
		s.count("warren_memory_budget_used_bytes", "Memory that a kind of use has taken from the budget", use.Used, "kind", use.Kind)
	}
	s.count("warren_connections_slowed", "Connections that wait for room in the memory budget", r.SlowedConnections)
	s.count("warren_sockets_limit", "Client sockets that the node has descriptors and memory for", r.SocketsLimit)
	s.value("warren_sockets_refused_total", "Client sockets that were closed at once, for lack of those", float64(r.SocketsRefused))
	s.flag("alarms_memory_used_watermark", "1 during this node's memory alarm", r.MemoryAlarm)
	s.flag("alarms_free_disk_space_watermark", "1 during this node's disk alarm", r.DiskAlarm)
}

func (s *scrape) clients(protocols []admin.ProtocolMetrics) {
	sum := func(name, help string, part func(admin.ProtocolMetrics) int64) {
		var total int64
		for _, p := range protocols {
			total += part(p)
		}
		s.count(name, help, total)
	}
	type p = admin.ProtocolMetrics
	sum("connections", "Open connections", func(p p) int64 { return p.ConnectionsOpened - p.ConnectionsClosed })
	sum("connections_opened_total", "Connections opened", func(p p) int64 { return p.ConnectionsOpened })
	sum("connections_closed_total", "Connections closed", func(p p) int64 { return p.ConnectionsClosed })
	sum("channels", "Open channels", func(p p) int64 { return p.ChannelsOpened - p.ChannelsClosed })
	sum("channels_opened_total", "Channels opened", func(p p) int64 { return p.ChannelsOpened })
	sum("channels_closed_total", "Channels closed", func(p p) int64 { return p.ChannelsClosed })
	sum("consumers", "Consumers connected to this node", func(p p) int64 { return p.Consumers })
	sum("connection_incoming_bytes_total", "Bytes received from clients", func(p p) int64 { return p.BytesReceived })
	sum("connection_outgoing_bytes_total", "Bytes sent to clients", func(p p) int64 { return p.BytesSent })
	for _, protocol := range protocols {
		s.protocol(protocol)
	}
}

func (s *scrape) protocol(p admin.ProtocolMetrics) {
	labels := []string{"protocol", p.Protocol}
	messages := func(event, help string, value int64) {
		s.count("global_messages_"+event+"_total", help, value, labels...)
	}
	s.count("global_publishers", "Channels that have published", p.Publishers, labels...)
	s.count("global_consumers", "Consumers", p.Consumers, labels...)
	s.histogram("message_size_bytes", "Sizes of published bodies", p.Sizes, labels...)
	messages("received", "Messages published", p.Received)
	messages("received_confirm", "Messages published in confirm mode", p.ReceivedInConfirmMode)
	messages("routed", "Copies of messages routed to queues", p.Routed)
	messages("confirmed", "Messages confirmed", p.Confirmed)
	messages("unroutable_dropped", "Messages that matched no queue and were dropped", p.UnroutableDropped)
	messages("unroutable_returned", "Messages that matched no queue and were returned", p.UnroutableReturned)

	// Panels add these series together, so each is sent even when it is zero.
	for _, kind := range []string{"classic", "quorum", "stream"} {
		d := p.Deliveries[kind]
		labels = []string{"protocol", p.Protocol, "queue_type", "rabbit_" + kind + "_queue"}
		messages("delivered", "Messages delivered in any way", d.ConsumeManualAck+d.ConsumeAutoAck+d.GetManualAck+d.GetAutoAck)
		messages("delivered_consume_manual_ack", "Messages delivered to consumers that acknowledge", d.ConsumeManualAck)
		messages("delivered_consume_auto_ack", "Messages delivered to consumers that do not acknowledge", d.ConsumeAutoAck)
		messages("delivered_get_manual_ack", "Messages fetched by a get that acknowledges", d.GetManualAck)
		messages("delivered_get_auto_ack", "Messages fetched by a get that does not acknowledge", d.GetAutoAck)
		messages("get_empty", "Gets that found no message", d.GetEmpty)
		messages("redelivered", "Deliveries flagged as redelivered", d.Redelivered)
		messages("acknowledged", "Messages acknowledged", d.Acked)
	}
}
