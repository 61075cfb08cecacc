package admin

import (
	"context"
	"iter"
	"net"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/meter"
	"github.com/warrenmq/warren/internal/settings"
)

// Monitoring reports on the health of nodes.
type Monitoring interface {
	// NodeName is the name of the node that answers.
	NodeName() string
	Nodes(ctx context.Context) []Node
	// SetResourceLimits moves a node's alarm thresholds until it restarts.
	SetResourceLimits(ctx context.Context, node string, limits ResourceLimits) error
	// Health describes this node without asking any other.
	Health() Health
	// QuorumCritical lists what would lose its majority if this node stopped.
	QuorumCritical(ctx context.Context) []CriticalQueue
	// AddListener records a listener that the broker did not open itself.
	AddListener(l Listener)
}

// Totals sums up the counts of all nodes.
type Totals interface {
	Overview(ctx context.Context, scope Scope, history History) Overview
	// AddVHostStats fills in the counts of vhosts.
	AddVHostStats(ctx context.Context, vhosts []VHost)
	// AddExchangeStats fills in the counts of exchanges.
	AddExchangeStats(ctx context.Context, exchanges []Exchange)
}

// Overview sums up the cluster.
type Overview struct {
	Node        string       `json:"node"`
	ClusterName string       `json:"cluster_name"`
	Objects     ObjectTotals `json:"object_totals"`
	Depth       Depth        `json:"queue_totals"`
	Flow        Flow         `json:"message_stats"`
	Churn       Flow         `json:"churn_rates"`
	Listeners   []Listener   `json:"listeners"`
	Uncounted
	FeatureStatus
}

// Uncounted says what is missing from a sum over the cluster.
type Uncounted struct {
	// UncountedQueues is the number of queues whose messages could not be read.
	UncountedQueues int64 `json:"uncounted_queues,omitempty"`
	// UncountedNodes did not answer, so their clients and rates are missing.
	UncountedNodes []string `json:"uncounted_nodes,omitempty"`
}

// ObjectTotals counts what exists.
type ObjectTotals struct {
	Connections int64 `json:"connections"`
	Channels    int64 `json:"channels"`
	Consumers   int64 `json:"consumers"`
	Exchanges   int64 `json:"exchanges"`
	Queues      int64 `json:"queues"`
}

// Listener is an open port.
type Listener struct {
	Node string `json:"node"`
	// Protocol is RabbitMQ's name for it, such as "amqp/ssl" or "http/prometheus".
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
	TLS      bool   `json:"tls"`
}

// ListenerAt describes a socket of this node.
func ListenerAt(protocol string, address net.Addr, secure bool) Listener {
	host, port := HostAndPort(address)
	return Listener{Protocol: protocol, Address: host, Port: port, TLS: secure}
}

// HostAndPort splits a TCP address.
func HostAndPort(address net.Addr) (string, int) {
	if tcp, ok := address.(*net.TCPAddr); ok {
		return tcp.IP.String(), tcp.Port
	}
	return address.String(), 0
}

// Node is a member of the cluster.
type Node struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Running  bool   `json:"running"`
	Draining bool   `json:"being_drained"`
	// Partitions is always empty: a minority stops serving instead of diverging.
	Partitions []string `json:"partitions"`
	// SupportedLevel is the newest feature level that the node announces, or 0 if it is unreachable.
	SupportedLevel feature.Level `json:"supported_feature_level"`
	// NodeStats is nil unless the node is running.
	*NodeStats
}

// NodeStats is what a running node says about itself.
type NodeStats struct {
	Resources
	Version         string `json:"warren_version"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProcessID       string `json:"os_pid"`
	Uptime          int64  `json:"uptime"`
	// SampledAt is when the node last took the samples that rates come from.
	SampledAt   int64      `json:"sampled_at"`
	Processors  int        `json:"processors"`
	Goroutines  int        `json:"proc_used"`
	DataDir     string     `json:"db_dir"`
	ConfigFiles []string   `json:"config_files"`
	Connections int64      `json:"sockets_used"`
	Listeners   []Listener `json:"listeners"`
	Replicas    []Replica  `json:"shards"`
}

// Resources is a node's use of memory, disk and files. -1 means unknown.
type Resources struct {
	MemoryUsed  int64 `json:"mem_used"`
	MemoryLimit int64 `json:"mem_limit"`
	MemoryTotal int64 `json:"mem_total"`
	MemoryAlarm bool  `json:"mem_alarm"`
	DiskFree    int64 `json:"disk_free"`
	DiskLimit   int64 `json:"disk_free_limit"`
	DiskAlarm   bool  `json:"disk_free_alarm"`
	FilesUsed   int64 `json:"fd_used"`
	FilesLimit  int64 `json:"fd_total"`

	// MemoryBudget bounds the node's buffers and per-message state, and MemoryUses divides it by kind.
	MemoryBudget int64        `json:"mem_budget"`
	MemoryUses   []budget.Use `json:"mem_budget_uses"`
	// SlowedConnections is the number that wait for room in it.
	SlowedConnections int64 `json:"connections_slowed"`
	// SocketsLimit bounds the clients of all listeners together, and SocketsRefused counts those beyond it.
	SocketsLimit   int64  `json:"sockets_total"`
	SocketsRefused uint64 `json:"sockets_refused"`
}

// ResourceLimits changes the thresholds that are not nil.
type ResourceLimits struct {
	Memory *settings.Threshold `json:"vm_memory_high_watermark,omitempty"`
	Disk   *settings.Threshold `json:"disk_free_limit,omitempty"`
}

// Replica is a node's copy of a shard.
type Replica struct {
	Shard   uint64 `json:"id"`
	Leader  bool   `json:"leader"`
	Applied uint64 `json:"applied_index"`
	// Lag is how many entries the furthest follower is behind, on the leader.
	Lag uint64 `json:"lag"`
	// Awaited counts the members without which stale replicas do not vote.
	Awaited int `json:"-"`
}

// Alarm is a resource, "memory" or "disk", that a node is short of.
type Alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

// Health is what the health checks look at.
type Health struct {
	// Alarms are those of the whole cluster.
	Alarms    []Alarm
	Listeners []Listener
	// Isolated says that the node cannot reach a majority.
	Isolated    bool
	Draining    bool
	Connections int64
}

// CriticalQueue is a queue, or the cluster's topology, with no member to spare.
type CriticalQueue struct {
	Name  string `json:"name"`
	VHost string `json:"virtual_host"`
	Type  string `json:"type"`
}

// Metrics is a reading of one node for Prometheus.
type Metrics struct {
	Node, ClusterName, ClusterID string
	Uptime                       time.Duration
	Resources                    Resources
	UnreachablePeers             int
	Blocked                      bool
	Replicas                     []Replica
	Meter                        *meter.Node
	Protocols                    []ProtocolMetrics
	// QueueCount and Queues cover the queues that this node leads, and
	// QueueTotals sums them, with the greatest OldestAge.
	QueueCount  int
	QueueTotals QueueMetrics
	Queues      iter.Seq[QueueMetrics]
	// UnreadShards counts the shards that this node leads and could not read in time.
	// Their queues are missing from Queues, and from the gauges of QueueTotals.
	UnreadShards int
	// Features is the cluster's feature level as this node sees it.
	Features FeatureStatus
	// ClockSkew is how far this node's clock is ahead of the majority's.
	ClockSkew time.Duration
	// Groups are the consumer groups of the streams among them.
	Groups []GroupMetrics
	// ReadersOvertaken counts the times that retention passed a reader on this node.
	ReadersOvertaken uint64
	// BatchesExpanded counts the times that this node expanded a sub-entry batch.
	BatchesExpanded uint64
	Damage          DamageMetrics
}

// ProtocolMetrics counts the clients of one protocol and their messages.
type ProtocolMetrics struct {
	// Protocol is "amqp091" or "stream".
	Protocol                             string
	ConnectionsOpened, ConnectionsClosed int64
	ChannelsOpened, ChannelsClosed       int64
	Publishers, Consumers                int64
	BytesReceived, BytesSent             int64

	Received, ReceivedInConfirmMode, Routed, Confirmed int64
	UnroutableDropped, UnroutableReturned              int64
	Sizes                                              meter.Histogram
	// Deliveries has an entry for each of "classic", "quorum" and "stream".
	Deliveries map[string]DeliveryMetrics
}

// DeliveryMetrics counts what clients took from one type of queue.
type DeliveryMetrics struct {
	ConsumeManualAck, ConsumeAutoAck int64
	GetManualAck, GetAutoAck         int64
	GetEmpty, Redelivered, Acked     int64
}

// QueueMetrics is a reading of one queue.
type QueueMetrics struct {
	Ref
	Ready, Unacked, Delayed, DeadLetters int64
	Parked, DeduplicationKeys            int64
	ReadyBytes, UnackedBytes, Consumers  int64
	OldestAge                            time.Duration
	// DrainSeconds is infinite for a queue that is not shrinking.
	DrainSeconds float64

	Published, Delivered, Acked, Redelivered int64
	DeadLettered, Dropped                    int64
}

// GroupMetrics is a reading of one consumer group.
type GroupMetrics struct {
	Stream Ref
	StreamGroup
}
