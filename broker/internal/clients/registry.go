// Package clients accepts, counts, lists, blocks and closes a node's clients,
// whatever protocol they speak.
//
// Invariant: a client is listed, and counts against the limits, from the moment that
// it is admitted until it leaves. What it did stays in the totals after that.
package clients

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/settings"
)

// closeWait is how long Close waits for clients to let go of what they hold. They take
// longer only if their queues cannot be reached.
const closeWait = 4 * time.Second

// Registry holds the clients that have logged in to this node. It is safe for concurrent use.
type Registry struct {
	node     string
	settings *settings.Settings
	state    func() *topology.State
	mesh     *peer.Mesh
	alarm    atomic.Pointer[alarm]

	mu      sync.Mutex
	lastID  uint64
	open    map[uint64]*Connection
	usage   localUsage
	history history
}

// NewRegistry returns an empty registry. The mesh is nil for a node on its own.
func NewRegistry(node string, s *settings.Settings, state func() *topology.State, mesh *peer.Mesh) *Registry {
	r := &Registry{node: node, settings: s, state: state, mesh: mesh, open: map[uint64]*Connection{}, history: history{}}
	if mesh != nil {
		mesh.HandleCall(peer.ServiceCore, r.answerUsage)
	}
	return r
}

// Login is who a client is, and where it wants to work.
type Login struct {
	Principal auth.Principal
	VHost     string
	// Revoked says why the login no longer holds, or returns "".
	Revoked func(*topology.State) string
}

// Admit lists a client, unless that would exceed a limit on connections.
func (r *Registry) Admit(ctx context.Context, client Client, login Login) (*Connection, error) {
	c := &Connection{
		registry: r, client: client, login: login, user: login.Principal.Name(),
		connectedAt: r.settings.Clock.Now(), released: make(chan struct{}),
	}
	var elsewhere usage
	if ofVHost, ofUser := c.connectionLimits(r.state()); ofVHost.set || ofUser.set {
		elsewhere = r.usageElsewhere(ctx, c)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// The state is read under the lock, so that a revocation either shows here or finds c.
	state := r.state()
	if reason := login.Revoked(state); reason != "" {
		return nil, refusal.Errorf(refusal.NotAllowed, "%s", reason)
	}
	if err := r.checkConnectionLimits(c, state, elsewhere); err != nil {
		return nil, err
	}
	r.lastID++
	c.ID, r.open[r.lastID] = r.lastID, c
	r.usage.addConnection(c, +1)
	r.history.of(client.Protocol(), login.VHost).ConnectionsOpened++
	return c, nil
}

// Len returns the number of clients.
func (r *Registry) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.open)
}

// Connected reports whether the connection with that id has yet to leave.
func (r *Registry) Connected(id uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open[id] != nil
}

// Connections returns the clients in the order of their admission.
func (r *Registry) Connections() []*Connection {
	r.mu.Lock()
	all := slices.Collect(maps.Values(r.open))
	r.mu.Unlock()
	slices.SortFunc(all, func(a, b *Connection) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Close closes the clients that match, or all of them if match is nil. It returns
// their number once they have let go of what they held.
func (r *Registry) Close(reason string, match func(admin.Connection) bool) int {
	closing := slices.DeleteFunc(r.Connections(), func(c *Connection) bool { return match != nil && !match(c.Describe()) })
	for _, c := range closing {
		c.client.Close(Disconnect(reason))
	}
	patience, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	for _, c := range closing {
		select {
		case <-c.released:
		case <-patience.Done():
		}
	}
	return len(closing)
}

// CloseRevoked begins to close the clients whose login no longer holds.
func (r *Registry) CloseRevoked() {
	for _, c := range r.Connections() {
		if reason := c.login.Revoked(r.state()); reason != "" {
			c.client.Close(Disconnect(reason))
		}
	}
}

// Disconnect returns the reason to close a client that has done nothing wrong.
func Disconnect(reason string) error { return &refusal.Error{Kind: refusal.Disconnected, Text: reason} }
