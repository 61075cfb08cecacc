// Package alarm blocks publishers while any node is short of memory or disk.
//
// Each node watches only itself. While it has an alarm it tells its peers at
// every check, and they forget an alarm that is not repeated, so a dead node
// blocks nobody and a healthy cluster sends nothing.
//
//	peer message: version (varint) | memory (bool) | disk (bool)
package alarm

import (
	"cmp"
	"context"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/host"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	// Checks come as often as it takes to stop a writer of fastestFill bytes a
	// second in time, within these bounds.
	fastestFill = 2 << 30
	minInterval = 50 * time.Millisecond
	maxInterval = time.Second
	// remoteLifetime is how long a peer's alarm stands without being repeated.
	remoteLifetime = 5 * time.Second
	// collectInterval spaces the collections that are forced during a memory alarm. Before one,
	// they may take one part in collectShare of the time.
	collectInterval = 2 * time.Second
	collectShare    = 5
	// An alarm clears once a twentieth of its limit is to spare, so that it does not flap.
	slackDivisor = 20

	messageVersion = 1
)

// shortage says what a node lacks.
type shortage struct{ memory, disk bool }

type remoteShortage struct {
	shortage
	heard time.Time
}

// Monitor watches one node.
type Monitor struct {
	node     string
	settings *settings.Settings
	mesh     *peer.Mesh
	block    func(reason string)
	total    int64
	stop     context.CancelFunc
	wake     wake.Signal

	// checking orders checks and the calls of block. It is taken before mu.
	checking   sync.Mutex
	collected  time.Time
	collecting time.Duration // How long the last collection took.
	reason     string

	mu           sync.Mutex
	memory, disk settings.Threshold
	local        shortage
	free         int64
	remote       map[string]remoteShortage
}

// Start checks once before it returns. block is called with a reason for
// clients when publishers must stop, and with "" when they may go on. mesh is
// nil on a node that has no peers.
func Start(node string, s *settings.Settings, mesh *peer.Mesh, block func(reason string)) *Monitor {
	ctx, stop := context.WithCancel(context.Background())
	m := &Monitor{
		node: node, settings: s, mesh: mesh, block: block, total: s.TotalMemory(), stop: stop, wake: wake.NewSignal(),
		memory: s.MemoryWatermark, disk: s.DiskFreeLimit, free: host.Unknown, remote: map[string]remoteShortage{},
	}
	if mesh != nil {
		mesh.Handle(peer.ServiceManage, m.hear)
	}
	wait := m.check(ctx)
	go func() {
		for clock.SleepOrWake(ctx, wait, m.wake) {
			wait = m.check(ctx)
		}
	}()
	return m
}

// Close stops the checks. It does not wait for one, which may hang with the disk.
func (m *Monitor) Close() { m.stop() }

// SetLimits takes effect on this node before it returns.
func (m *Monitor) SetLimits(ctx context.Context, limits admin.ResourceLimits) {
	m.mu.Lock()
	m.memory, m.disk = *cmp.Or(limits.Memory, &m.memory), *cmp.Or(limits.Disk, &m.disk)
	memoryLimit, diskLimit := m.limits()
	m.mu.Unlock()
	m.settings.Logger.Info("Resource limits changed", "memory_limit", memoryLimit, "disk_free_limit", diskLimit)
	m.check(ctx)
}

// limits returns the limits in bytes, or host.Unknown for one that is relative to an
// unknown amount. The caller holds mu.
func (m *Monitor) limits() (memory, disk int64) {
	of := func(t settings.Threshold) int64 {
		if m.total == host.Unknown && t.Bytes == 0 && t.Relative > 0 {
			return host.Unknown
		}
		return t.Of(m.total)
	}
	return of(m.memory), of(m.disk)
}

// check measures, acts on the result, and returns when to check again.
func (m *Monitor) check(ctx context.Context) time.Duration {
	free := int64(host.Unknown)
	if bytes, err := m.settings.FS.FreeSpace(m.settings.DataDir); err == nil {
		free = int64(min(bytes, 1<<62))
	}
	defer m.keepBallast() // Outside the lock, as the disk may hang.
	m.checking.Lock()
	defer m.checking.Unlock()
	if ctx.Err() != nil {
		return maxInterval
	}
	m.mu.Lock()
	memoryLimit, diskLimit := m.limits()
	was := m.local
	m.mu.Unlock()

	now, headroom, used := was, int64(fastestFill), host.ResidentMemory()
	if now.memory = false; memoryLimit != host.Unknown {
		threshold := memoryLimit - slack(was.memory, memoryLimit)
		if used > threshold && memoryLimit > 0 && m.collectionDue(was.memory) {
			began := time.Now()
			debug.FreeOSMemory() // Garbage is no reason to block anyone.
			m.collected, m.collecting, used = time.Now(), time.Since(began), host.ResidentMemory()
		}
		now.memory, headroom = used > threshold, min(headroom, memoryLimit-used)
	}
	if free != host.Unknown {
		now.disk, headroom = free-slack(was.disk, diskLimit) < diskLimit, min(headroom, free-diskLimit)
	}
	m.mu.Lock()
	m.local, m.free = now, free
	m.mu.Unlock()

	m.logChange("Memory", was.memory, now.memory, "used", used, "limit", memoryLimit)
	m.logChange("Disk", was.disk, now.disk, "free", free, "limit", diskLimit)
	if now != was || now != (shortage{}) {
		m.tell(now)
	}
	m.apply()
	if now != (shortage{}) {
		return maxInterval / 4
	}
	return max(minInterval, time.Duration(headroom)*maxInterval/fastestFill)
}

func (m *Monitor) collectionDue(alarmed bool) bool {
	since := time.Since(m.collected)
	return since > collectInterval || !alarmed && since > collectShare*m.collecting
}

// keepBallast holds room for consumers while the disk alarm stands, in case something
// else goes on to fill the disk.
func (m *Monitor) keepBallast() {
	if ballast, ok := m.settings.FS.(*disk.Ballast); ok {
		m.mu.Lock()
		low := m.local.disk
		m.mu.Unlock()
		_ = ballast.Keep(m.settings.DataDir, low) // The next check tries again.
	}
}

func slack(raised bool, limit int64) int64 {
	if raised {
		return limit / slackDivisor
	}
	return 0
}

func (m *Monitor) logChange(resource string, was, now bool, details ...any) {
	if now && !was {
		m.settings.Logger.Warn(resource+" alarm: publishers are blocked on all nodes", details...)
	} else if was && !now {
		m.settings.Logger.Info(resource+" alarm cleared", details...)
	}
}

// apply blocks or unblocks publishers if the alarms have changed. The caller holds checking.
func (m *Monitor) apply() {
	low := map[string]bool{}
	for _, a := range m.Alarms() {
		low[a.Resource] = true
	}
	reason := ""
	if len(low) > 0 {
		reason = "low on " + strings.Join(slices.Sorted(maps.Keys(low)), " & ")
	}
	if reason != m.reason {
		m.reason = reason
		m.block(reason)
	}
}

func (m *Monitor) tell(s shortage) {
	if m.mesh == nil {
		return
	}
	message := codec.AppendBool(codec.AppendBool(codec.AppendUint(nil, messageVersion), s.memory), s.disk)
	for _, p := range m.mesh.Peers() {
		_ = m.mesh.Send(p.Name, peer.Control, peer.ServiceManage, message) // A lost alarm is sent again, and one whose end is lost expires.
	}
}

func (m *Monitor) hear(from string, message []byte) {
	r := codec.NewReader(message)
	r.Version("an alarm", messageVersion)
	s := shortage{memory: r.Bool(), disk: r.Bool()}
	if r.Err() != nil {
		m.settings.Logger.Warn("Ignoring a peer's alarm", "peer", from, "error", r.Err())
		return
	}
	m.mu.Lock()
	news := m.remote[from].shortage != s
	m.remote[from] = remoteShortage{s, time.Now()}
	m.mu.Unlock()
	if news {
		m.wake.Raise()
	}
}

// Alarms returns those in effect anywhere in the cluster.
func (m *Monitor) Alarms() []admin.Alarm {
	m.mu.Lock()
	defer m.mu.Unlock()
	alarms := []admin.Alarm{}
	add := func(node string, s shortage) {
		if s.disk {
			alarms = append(alarms, admin.Alarm{Node: node, Resource: "disk"})
		}
		if s.memory {
			alarms = append(alarms, admin.Alarm{Node: node, Resource: "memory"})
		}
	}
	add(m.node, m.local)
	for node, r := range m.remote {
		if time.Since(r.heard) > remoteLifetime {
			delete(m.remote, node)
		} else {
			add(node, r.shortage)
		}
	}
	slices.SortStableFunc(alarms, func(a, b admin.Alarm) int { return cmp.Compare(a.Node, b.Node) })
	return alarms
}

// Resources returns what this node uses and may use.
func (m *Monitor) Resources() admin.Resources {
	r := admin.Resources{MemoryUsed: host.ResidentMemory(), MemoryTotal: m.total}
	b := m.settings.Budget
	r.MemoryBudget, r.MemoryUses, r.SocketsLimit = b.Limit(), b.Uses(), b.Sockets().Limit()
	r.SlowedConnections, r.SocketsRefused = m.settings.Meter.SlowedConnections.Load(), m.settings.Meter.RefusedSockets.Load()
	r.FilesUsed, r.FilesLimit = host.OpenFiles()
	m.mu.Lock()
	defer m.mu.Unlock()
	r.MemoryLimit, r.DiskLimit = m.limits()
	r.MemoryAlarm, r.DiskAlarm, r.DiskFree = m.local.memory, m.local.disk, m.free
	return r
}
