// Package manage implements admin.Service.
//
// Whatever the topology holds is read from this node's copy, which has every
// write that was answered. Counts live where they are made, so a request asks
// the other nodes for theirs, and does without those that do not answer.
//
// Counts are read when they are asked for. Only rates need the past, for which
// one goroutine samples this node at each tick; it passes over every shard that
// has applied nothing since.
package manage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/alarm"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/broker/internal/transfer"
	"github.com/warrenmq/warren/internal/settings"
)

const (
	// historyPoints is about 16 MiB: a full hour for 1,500 queues that never rest.
	historyPoints = 1 << 18
	ticksPerThin  = 12
)

// Options names the parts of the node.
type Options struct {
	Settings *settings.Settings
	Cluster  *cluster.Cluster
	Core     *core.Core
	Logins   *auth.Logins
	AMQP     *amqp091.Server
	Readers  *streams.Service
	// Streams may be nil.
	Streams StreamServer
}

// StreamServer is the server of the stream protocol.
type StreamServer interface {
	// Connections leaves the node's name and the rates to the caller.
	Connections() []admin.Connection
	Clients() []admin.StreamClient
	CloseConnections(reason string, match func(admin.Connection) bool) int
	SetBlocked(reason string)
	Metrics() admin.ProtocolMetrics
}

// Manager is the management plane of one node.
type Manager struct {
	admin.Members

	settings *settings.Settings
	cluster  *cluster.Cluster
	core     *core.Core
	logins   *auth.Logins
	amqp     *amqp091.Server
	streams  StreamServer
	readers  *streams.Service
	alarms   *alarm.Monitor
	started  time.Time
	stop     context.CancelFunc

	transfers *transfer.Board
	restoring sync.Mutex

	history *stats.History
	queues  queueTrackers
	clients clientTracker
	order   queueOrder

	mu        sync.Mutex
	listeners []admin.Listener
}

var _ admin.Service = (*Manager)(nil)

// Start starts the alarms and the sampling, and answers the other nodes.
func Start(o Options) *Manager {
	ctx, stop := context.WithCancel(context.Background())
	now := o.Settings.Clock.Now()
	m := &Manager{
		Members: o.Cluster, settings: o.Settings, cluster: o.Cluster, core: o.Core, logins: o.Logins, amqp: o.AMQP, streams: o.Streams, readers: o.Readers,
		started: now, stop: stop, history: stats.NewHistory(now, historyPoints),
	}
	m.alarms = alarm.Start(m.NodeName(), o.Settings, o.Cluster.Mesh(), m.block)
	m.transfers = transfer.NewBoard(o.Core, m.NodeName(), o.Settings.Clock, o.Settings.Logger)
	m.clients.init(m.history)
	m.takeBaseline(ctx)
	m.answerPeers()

	due := make(chan struct{}, 1)
	timer := o.Settings.Clock.AfterFunc(untilTick(now), func() { due <- struct{}{} })
	go func() {
		defer timer.Stop()
		for tick := 1; ; tick++ {
			select {
			case <-ctx.Done():
				return
			case <-due:
			}
			now := o.Settings.Clock.Now()
			timer.Reset(untilTick(now))
			m.sample(ctx, now, tick%ticksPerThin == 0)
		}
	}()
	return m
}

func untilTick(now time.Time) time.Duration {
	return now.Truncate(stats.Interval).Add(stats.Interval).Sub(now)
}

// Close does not wait for the sampling, which may hang with a shard's disk.
func (m *Manager) Close() {
	m.stop()
	m.transfers.Close()
	m.alarms.Close()
}

func (m *Manager) sample(ctx context.Context, now time.Time, thin bool) {
	ctx, cancel := context.WithTimeout(ctx, stats.Interval/2)
	defer cancel()
	m.sampleClients(now, thin)
	m.sampleQueues(ctx, thin)
	m.history.Tick(now)
	if thin {
		m.order.releaseIfUnused()
	}
}

func (m *Manager) block(reason string) {
	m.amqp.SetBlocked(reason)
	if m.streams != nil {
		m.streams.SetBlocked(reason)
	}
}

func (m *Manager) now() time.Time { return m.settings.Clock.Now() }

// session applies the actor's permissions to what is done in a virtual host.
func (m *Manager) session(by admin.Actor, vhost string) (*core.Session, error) {
	if by.Local {
		return m.core.System(vhost), nil
	}
	return m.core.RequestSession(auth.StoredUser(m.core.State(), by.User), vhost)
}

// put commits commands, and reports whether the last one created something.
func (m *Manager) put(ctx context.Context, commands ...topology.Command) (bool, error) {
	result, err := m.core.Commit(ctx, commands...)
	return result.Created, failure(err)
}

func (m *Manager) commit(ctx context.Context, commands ...topology.Command) error {
	_, err := m.put(ctx, commands...)
	return err
}

// failure marks the errors that say "try again later".
func failure(err error) error {
	if errors.Is(err, cluster.ErrUnavailable) {
		return fmt.Errorf("%w: %w", admin.ErrUnavailable, err)
	}
	return err
}

// vhostsIn returns the virtual hosts of a scope that exist.
func vhostsIn(state *topology.State, scope admin.Scope) (vhosts []*topology.VHost) {
	for _, name := range scope.VHosts {
		if v := state.VHost(name); v != nil && !scope.All {
			vhosts = append(vhosts, v)
		}
	}
	if scope.All {
		for v := range state.VHosts() {
			vhosts = append(vhosts, v)
		}
	}
	return vhosts
}

// orEmpty keeps a list from showing as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
