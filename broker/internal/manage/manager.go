// Package manage implements admin.Service, with one type for each of its parts.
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
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/alarm"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/broker/internal/transfer"
	"github.com/warrenmq/warren/internal/settings"
)

// Options names the parts of the node.
type Options struct {
	Settings *settings.Settings
	Cluster  *cluster.Cluster
	Core     *core.Core
	Logins   *auth.Logins
	Clients  *clients.Registry
	Readers  *streams.Service
}

// Manager is the management plane of one node. It only puts the parts together.
type Manager struct {
	admin.Members
	*accessService
	*backupService
	*clientService
	*configurationService
	*damageService
	*messageService
	*metricsService
	*nodeService
	*queueService
	*routingService
	*streamService
	*totalsService
	*transferService

	stops []func()
}

var _ admin.Service = (*Manager)(nil)

// Start starts the alarms and the sampling, and answers the other nodes.
func Start(o Options) *Manager {
	var (
		s         = o.Settings
		node, now = o.Cluster.Name(), s.Clock.Now()
		p         = peers.New(o.Cluster, s.Logger)
		alarms    = alarm.Start(node, s, o.Cluster.Mesh(), o.Clients.SetBlocked)
		board     = transfer.NewBoard(o.Core, node, s.Clock, s.Logger)

		history        = stats.NewHistory(now, historyPoints)
		trackedClients = newClientTracker(o.Core, o.Clients, s, history)
		trackedQueues  = &queueTrackers{cluster: o.Cluster, history: history, clock: s.Clock, byShard: map[shard.ID]*queueTracker{}}
		counter        = newQueueCounter(p, trackedQueues)
		order          = new(queueOrder)
	)
	m := &Manager{Members: o.Cluster}
	m.accessService = &accessService{core: o.Core, logins: o.Logins, cluster: o.Cluster, defaultQueueType: s.Protocol.DefaultQueueType}
	m.configurationService = &configurationService{core: o.Core, configuredName: s.Cluster.Name}
	m.damageService = newDamageService(o.Cluster, p, s.Logger)
	m.routingService = &routingService{core: o.Core}
	m.streamService = &streamService{core: o.Core, log: s.Logger}
	m.clientService = newClientService(o.Core, p, trackedClients, counter)
	m.transferService = newTransferService(o.Core, p, alarms, board)
	m.queueService = &queueService{core: o.Core, peers: p, order: order, counter: counter, clients: m.clientService, settings: s}
	m.messageService = &messageService{core: o.Core, cluster: o.Cluster, alarms: alarms, log: s.Logger, pages: peers.NewShardRead(p, "browse", browse.Browser{Streams: o.Readers}.Read)}
	m.backupService = &backupService{
		core: o.Core, cluster: o.Cluster, alarms: alarms, queues: m.queueService, settings: s, clusterName: m.ClusterName,
		// The released version knows export batches by the name "parcel".
		marks: peers.NewShardRead(p, "marks", backup.ReadMarks), batches: peers.NewShardRead(p, "parcel", backup.ReadExportBatch),
	}
	m.metricsService = &metricsService{
		cluster: o.Cluster, clients: o.Clients, queues: trackedQueues, readers: o.Readers, alarms: alarms, settings: s, clusterName: m.ClusterName, started: now,
	}
	m.nodeService = &nodeService{cluster: o.Cluster, peers: p, clients: o.Clients, alarms: alarms, history: history, order: order, settings: s, started: now}
	m.nodeService.defineQuestions()
	m.totalsService = &totalsService{
		cluster: o.Cluster, peers: p, queues: trackedQueues, clients: trackedClients, clock: s.Clock, clusterName: m.ClusterName, listeners: m.localListeners,
	}
	m.totalsService.defineQuestions()

	sampling := &sampler{clock: s.Clock, history: history, clients: trackedClients, queues: trackedQueues, order: order}
	m.stops = []func(){sampling.start(now), board.Close, alarms.Close}
	p.Serve()
	return m
}

// Close stops the sampling, the transfers and the alarms.
func (m *Manager) Close() {
	for _, stop := range m.stops {
		stop()
	}
}
