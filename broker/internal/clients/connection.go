package clients

import (
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/refusal"
)

// Client is a protocol's side of a connection. No method may block, or call the registry.
type Client interface {
	// Protocol is the label of the client's metrics: AMQP091 or Stream.
	Protocol() string
	// Describe returns what only the protocol knows. The registry fills in the rest.
	Describe() admin.Connection
	// Count adds all that the client has done, and what it has open.
	Count(*Tally)
	// Blocked says why the client's publishes have begun to wait or, with "", that they go on.
	Blocked(reason string)
	// Close begins to close the connection, and tells the client why if the protocol can.
	Close(why error)
}

// The labels of the protocols.
const (
	AMQP091 = "amqp091"
	Stream  = "stream"
)

// ChannelLister is a Client whose protocol has channels.
type ChannelLister interface {
	Channels(of *admin.Connection) []Channel
}

// Channel is an open channel with its consumers, and what it has done.
type Channel struct {
	admin.Channel
	Counts Counts
}

// StreamLister is a Client that has publishers and readers of streams. It leaves their lags at 0.
type StreamLister interface {
	Streams(of admin.Connection) admin.StreamClient
}

// Connection is a client's entry in the registry.
type Connection struct {
	// ID is never used again while the node runs.
	ID uint64
	// Throttled counts the client's publishers that wait for a shard to take more.
	Throttled atomic.Int32

	registry    *Registry
	client      Client
	login       Login
	user        string
	connectedAt time.Time
	released    chan struct{}
	channels    int64 // Guarded by the registry's lock.

	// blocking is held while the client is told, so that its notices alternate.
	blocking sync.Mutex
	slowed   atomic.Int32 // Waits for the memory budget.
	blocked  atomic.Int32 // Publishers that wait for an alarm to clear.
}

// Client returns the protocol's side of the connection.
func (c *Connection) Client() Client { return c.client }

// CountSlowed counts the beginning or the end of a wait for the node's memory budget.
func (c *Connection) CountSlowed(change int32) {
	if now := c.slowed.Add(change); now == 0 || now == change {
		c.registry.settings.Meter.SlowedConnections.Add(int64(change))
	}
}

// Describe returns the connection as operators see it.
func (c *Connection) Describe() admin.Connection {
	info := c.client.Describe()
	info.VHost, info.User, info.Type, info.ConnectedAt = c.login.VHost, c.user, "network", c.connectedAt.UnixMilli()
	info.Node = c.registry.node
	info.ProvidedName, _ = info.ClientProperties["connection_name"].(string)
	info.Slowed = c.slowed.Load() > 0
	switch {
	case c.blocked.Load() > 0:
		info.State = "blocked"
	case c.registry.Alarmed():
		info.State = "blocking"
	case c.Throttled.Load() > 0 || info.Slowed:
		info.State = "flow"
	default:
		info.State = "running"
	}
	return info
}

// Leave takes the client out of the registry, and then calls release, which lets go of
// what the client still holds. Only the first call does anything.
func (c *Connection) Leave(release func()) {
	if c.registry.remove(c) {
		defer close(c.released)
		release()
	}
}

func (r *Registry) remove(c *Connection) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[c.ID] != c {
		return false
	}
	delete(r.open, c.ID)
	past := r.history.of(c.client.Protocol(), c.login.VHost)
	c.client.Count(past)
	past.Publishers, past.Consumers = 0, 0
	past.ConnectionsClosed++
	past.ChannelsClosed += uint64(c.channels)
	r.usage.addConnection(c, -1)
	r.usage.addChannels(c, -c.channels)
	return true
}

// Bug logs a panic that was recovered while serving a client, and returns the reason to
// close that client with. A bug then costs one connection, not the node.
func Bug(log *slog.Logger, panicked any) error {
	log.Error("Bug while serving a client; please report it", "panic", panicked, "stack", string(debug.Stack()))
	return refusal.Errorf(refusal.Unavailable, "the broker met a bug; its log has the details")
}
