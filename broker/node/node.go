// Package node puts the parts of one broker node together, starts them and stops them.
// It is for Warren's own command and tests: programs embed a broker with package broker,
// and nothing here is promised to them.
package node

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"path/filepath"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/forward"
	"github.com/warrenmq/warren/broker/internal/manage"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/protocol/stream"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/settings"
)

// Node is a running node. It is safe for concurrent use.
type Node struct {
	settings      *settings.Settings
	cluster       *cluster.Cluster
	manager       *manage.Manager
	amqpListeners []settings.Listener

	// stops holds what ends each part, in the order in which they started.
	stops     []func()
	failed    chan error
	closing   chan struct{}
	closeOnce lock.Once
	closeErr  error
}

// Start returns once the node accepts clients. ctx ends the wait for the other nodes of a cluster.
func Start(ctx context.Context, s settings.Settings) (*Node, error) {
	if err := shareResources(&s); err != nil {
		return nil, err
	}
	ballast := disk.WithBallast(s.FS, filepath.Join(s.DataDir, "ballast"))
	s.FS = ballast
	c, err := cluster.Start(ctx, &s)
	if err != nil {
		return nil, err
	}
	n := &Node{settings: &s, cluster: c, failed: make(chan error, 1), closing: make(chan struct{})}
	n.stops = append(n.stops, ballast.Close)
	if err := n.start(ctx); err != nil {
		select {
		case err = <-c.Failed():
		default:
		}
		_ = n.Close() // The cause matters more than what it made fail.
		return nil, err
	}
	go n.stopOnFailure()
	return n, nil
}

func (n *Node) start(ctx context.Context) error {
	s, c := n.settings, n.cluster
	readers := streams.New(streams.Options{Budget: s.Budget, Shards: c.Shards(), Replicas: c.Replicas(), Mesh: c.Mesh(), Log: s.Logger})
	n.stops = append(n.stops, readers.Close)
	registry, logins := clients.NewRegistry(c.Name(), s, c.State, c.Mesh()), auth.NewLogins(c.State, s)
	broker, err := core.Start(ctx, core.Options{Cluster: c, Clients: registry, Shards: c.Shards(), Replicas: c.Replicas(), Streams: readers, Mesh: c.Mesh(), Settings: s})
	if err != nil {
		return err
	}
	forwarder := forward.Start(forward.Options{
		Core: broker, Shards: c.Shards(), Replicas: c.Replicas(), AwaitCurrent: c.AwaitCurrent, LowOnDisk: registry.LowOnDisk, Log: s.Logger, Meter: s.Meter,
	})
	n.stops = append(n.stops, broker.Close, forwarder.Close, c.HandOver)
	c.Replicas().CountMemory()
	c.Replicas().StartTimers()
	c.OnIsolated(func(reason string) { registry.Close(reason, nil) })

	// The alarms start before the listeners open, so that a node that starts short of disk takes no message.
	n.manager = manage.Start(manage.Options{Settings: s, Cluster: c, Core: broker, Logins: logins, Clients: registry, Readers: readers})
	acceptor := clients.NewAcceptor(s)
	n.stops = append(n.stops, acceptor.Close, n.manager.Close)
	streamListeners, err := n.listen("stream", s.Stream)
	if err != nil {
		return err
	}
	stream.Serve(stream.Options{Core: broker, Logins: logins, Clients: registry, Acceptor: acceptor, Settings: s}, streamListeners)
	if n.amqpListeners, err = n.listen("amqp", s.AMQP); err != nil {
		return err
	}
	amqp := amqp091.New(acceptor.Life(), broker, logins, s)
	for _, l := range n.amqpListeners {
		acceptor.Accept(l, amqp.Open)
	}
	return nil
}

// listen opens a protocol's addresses, and shows them in the management API.
func (n *Node) listen(protocol string, addresses settings.Listeners) ([]settings.Listener, error) {
	listeners, err := n.settings.Listen(protocol, addresses)
	for _, l := range listeners {
		name := protocol
		if l.Secure {
			name += "/ssl"
		}
		n.manager.AddListener(admin.ListenerAt(name, l.Addr(), l.Secure))
	}
	return listeners, err
}

// Admin is the management plane.
func (n *Node) Admin() admin.Service { return n.manager }

// stopOnFailure stops a node that can no longer keep its promises.
func (n *Node) stopOnFailure() {
	select {
	case <-n.closing:
	case err := <-n.cluster.Failed():
		n.settings.Logger.Error("Stopping the node", "error", err)
		n.failed <- fmt.Errorf("the node has stopped: %w", err)
		_ = n.Close() // Kept for whoever calls Close next.
	}
}

// URL returns what an AMQP client dials to reach the broker, credentials included.
func (n *Node) URL() string {
	if len(n.amqpListeners) == 0 {
		return ""
	}
	first, login := n.amqpListeners[0], n.settings.FirstBoot
	u := url.URL{Scheme: "amqp", User: url.UserPassword(login.User, login.Password), Host: first.Addr().String(), Path: "/"}
	if first.Secure {
		u.Scheme = "amqps"
	}
	if host, port, _ := net.SplitHostPort(u.Host); net.ParseIP(host).IsUnspecified() {
		u.Host = net.JoinHostPort("127.0.0.1", port)
	}
	if login.Vhost == "/" {
		return u.String()
	}
	return u.String() + url.PathEscape(login.Vhost)
}

// Failed yields one error if the broker stops by itself, as it does when a
// write to its disk fails or it finds damage that it cannot mend.
func (n *Node) Failed() <-chan error { return n.failed }

// Close closes clients with 320, stops the broker and releases its data
// directory. Further calls return what the first did.
func (n *Node) Close() error {
	n.closeOnce.Do(func() {
		close(n.closing)
		for i := len(n.stops) - 1; i >= 0; i-- {
			n.stops[i]()
		}
		n.closeErr = n.cluster.Close()
	})
	return n.closeErr
}
