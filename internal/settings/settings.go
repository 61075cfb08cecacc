// Package settings holds everything that can be configured on a node.
//
// A Settings value is plain data. Whoever starts a node fills it in, beginning
// from Default; after the start it is only read, so it needs no lock.
package settings

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/meter"
)

// Settings configures one node.
type Settings struct {
	// DataDir holds everything that the node stores.
	DataDir string

	AMQP    Listeners
	Stream  Listeners
	HTTP    Listeners
	Metrics Listeners
	// TLS serves the TLS addresses of every listener that has none of its own.
	TLS TLS

	// StreamAdvertised is the address that stream clients are told to dial.
	StreamAdvertised Advertised
	// HTTPPathPrefix moves the API and the UI below a path such as "/warren".
	HTTPPathPrefix string
	// MetricsPath is where the metrics listener answers.
	MetricsPath string
	// MetricsPerObject makes MetricsPath report each queue instead of totals.
	MetricsPerObject bool

	Cluster   Cluster
	FirstBoot FirstBoot
	Access    Access
	Protocol  Protocol
	Quotas    Quotas

	// NackCountsAsFailure makes a basic.nack with requeue count toward a queue's
	// delivery limit, unless the queue's policy says otherwise.
	NackCountsAsFailure bool

	// MemoryWatermark is the resident memory above which publishers are
	// blocked, relative to the machine's or the container's memory.
	MemoryWatermark Threshold
	// DiskFreeLimit is the free space below which publishers are blocked,
	// relative to the same amount of memory.
	DiskFreeLimit Threshold
	// StatedMemory, if set, is the memory that the operator gives the node.
	StatedMemory int64
	// StatedOpenFiles replaces the limit on open files, for tests whose nodes share a process.
	StatedOpenFiles int64

	// DefinitionsPath names a file, or a directory of files, imported at each start.
	DefinitionsPath string
	// SkipUnchangedDefinitions imports DefinitionsPath only when its content is new.
	SkipUnchangedDefinitions bool
	// ConfigFiles are the files that these settings were read from, for reports.
	ConfigFiles []string

	Storage Storage

	Logger *slog.Logger
	// Meter receives the node's counters. No two running nodes share one.
	Meter *meter.Node
	// Budget shares out the node's memory. The node sizes it by TotalMemory as it starts.
	// No two running nodes share one.
	Budget *budget.Budget
	// FS and Clock are the real ones except in tests.
	FS    disk.FS
	Clock clock.Clock
	// OpenListener replaces TCP for the listeners of every protocol, in tests on a network in memory.
	OpenListener func(address string) (net.Listener, error)
}

// Storage sizes a shard's files and buffers. Only tests set it, to reach in a
// few messages what otherwise takes gigabytes. Zero is the default.
type Storage struct {
	CheckpointBytes, RetainBytes, MemoryBytes int64
}

// Listeners are the HOST:PORT addresses of one protocol. With none, the
// protocol is off. Port 0 picks a free port.
type Listeners struct {
	Plain  []string
	Secure []string
	// TLS replaces Settings.TLS for this protocol's Secure addresses.
	TLS *TLS
}

// Advertised is an address given to clients. Zero fields mean the address that
// the client itself connected to.
type Advertised struct {
	Host    string
	Port    int
	TLSPort int
}

// Cluster says who this node is and how it finds the others.
type Cluster struct {
	// Node is this node's name. Empty means the name in the data directory, or
	// DefaultNode at the first start.
	Node string
	// Name is the cluster's name until an operator changes it.
	Name string
	// Listen is the address for peers. Empty means a node on its own.
	Listen string
	// Peers lists the members. A node that is not among them joins an existing
	// cluster, and never founds one.
	Peers []Peer
	// Secret authenticates peers and keys their encryption. It is never logged.
	Secret string
	// Restored says that the data directory may be an old copy, though its files do not show it.
	Restored bool

	// Listener replaces Listen, and Dial replaces TCP, in tests that cut links.
	Listener net.Listener
	Dial     func(ctx context.Context, name, address string) (net.Conn, error)
	// NewestLevel, in tests of mixed releases, has the node announce an earlier feature level
	// than it supports, and so hold the cluster there.
	NewestLevel feature.Level
}

// DefaultNode is the name of a node that was given none. It does not depend on
// the host name, which changes whenever a container is replaced.
const DefaultNode = "warren"

// Peer is a member of the cluster.
type Peer struct {
	Name    string
	Address string
}

// FirstBoot is what a new cluster is created with.
type FirstBoot struct {
	User     string
	Password string
	Tags     []string
	Vhost    string
	// Configure, Write and Read are User's permission patterns on Vhost.
	Configure, Write, Read string
}

// Protocol holds the limits that clients negotiate or run into.
type Protocol struct {
	Heartbeat        time.Duration
	HandshakeTimeout time.Duration
	// ConsumerTimeout is how long a delivery may stay unacknowledged; 0 is for ever.
	ConsumerTimeout time.Duration
	FrameMax        uint32
	ChannelMax      uint16
	MaxMessageSize  int64
	// MaxConnections bounds the node's client connections; 0 leaves that to the
	// limit on open files.
	MaxConnections int
	// DefaultQueueType applies where neither the declare nor the vhost names one.
	DefaultQueueType string
}

// Quotas bound what may be created or sent through this node. Zero is no bound.
type Quotas struct {
	// VHosts, Queues and Exchanges count the whole cluster's, and Channels this node's.
	VHosts, Queues, Exchanges, Channels int
	// ChannelConsumers bounds the consumers of one channel. Here 0 is the default limit of 250,000.
	ChannelConsumers int
	// HTTPBodyBytes bounds the JSON of an API request.
	HTTPBodyBytes int64
	// DisabledTypes are the types of queue and exchange that cannot be declared.
	DisabledTypes []string
}

// Default returns the settings of a node that was started with no options.
func Default() Settings {
	return Settings{
		DataDir:     "data",
		AMQP:        Listeners{Plain: []string{"127.0.0.1:5672"}},
		Stream:      Listeners{Plain: []string{"127.0.0.1:5552"}},
		HTTP:        Listeners{Plain: []string{"127.0.0.1:15672"}},
		Metrics:     Listeners{Plain: []string{"127.0.0.1:15692"}},
		MetricsPath: "/metrics",
		FirstBoot: FirstBoot{
			User: Guest, Password: Guest, Tags: []string{"administrator"},
			Vhost: "/", Configure: ".*", Write: ".*", Read: ".*",
		},
		Access: Access{
			LoopbackUsers:    []string{Guest},
			Mechanisms:       []string{"PLAIN", "AMQPLAIN", "ANONYMOUS"},
			CertificateLogin: DistinguishedName,
		},
		Protocol: Protocol{
			Heartbeat:        60 * time.Second,
			HandshakeTimeout: 10 * time.Second,
			ConsumerTimeout:  30 * time.Minute,
			FrameMax:         128 << 10,
			ChannelMax:       2047,
			MaxMessageSize:   16 << 20,
			DefaultQueueType: "classic",
		},
		MemoryWatermark: Threshold{Relative: 0.6},
		// Above RabbitMQ's 50 MB: acks and a checkpoint need room after
		// publishers have been stopped.
		DiskFreeLimit: Threshold{Bytes: 256 << 20},
		Logger:        slog.New(slog.DiscardHandler),
		Meter:         meter.New(),
		Budget:        budget.New(0),
		FS:            disk.OS{},
		Clock:         clock.System{},
	}
}
