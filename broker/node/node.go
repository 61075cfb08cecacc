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
	"sync"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/forward"
	"github.com/warrenmq/warren/broker/internal/manage"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/protocol/stream"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/settings"
)

// Node is a running node. It is safe for concurrent use.
type Node struct {
	settings      *settings.Settings
	cluster       *cluster.Cluster
	core          *core.Core
	logins        *auth.Logins
	streams       *streams.Service
	amqp          *amqp091.Server
	manager       *manage.Manager
	amqpListeners []settings.Listener

	// stops holds what ends each part, in the order in which they started.
	stops     []func()
	failed    chan error
	closing   chan struct{}
	closeOnce sync.Once
	closeErr  error
}

// Start returns once the node accepts clients. ctx ends the wait for the other nodes of a cluster.
func Start(ctx context.Context, s settings.Settings) (*Node, error) {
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

func (n *Node) start(ctx context.Context) (err error) {
	s, c := n.settings, n.cluster
	n.streams = streams.New(streams.Options{Shards: c.Shards(), Replicas: c.Replicas(), Mesh: c.Mesh(), Log: s.Logger})
	n.stops = append(n.stops, n.streams.Close)
	n.core, err = core.Start(ctx, core.Options{Cluster: c, Shards: c.Shards(), Replicas: c.Replicas(), Streams: n.streams, Mesh: c.Mesh(), Settings: s})
	if err != nil {
		return err
	}
	forwarder := forward.Start(forward.Options{Core: n.core, Shards: c.Shards(), Replicas: c.Replicas(), AwaitCurrent: c.AwaitCurrent, Clock: s.Clock, Log: s.Logger, Meter: s.Meter})
	n.stops = append(n.stops, n.core.Close, forwarder.Close, c.HandOver)
	c.Replicas().StartTimers()

	n.logins = auth.NewLogins(c.State, s)
	n.amqp = amqp091.New(amqp091.Options{Streams: n.streams, Core: n.core, Logins: n.logins, Lease: c, Mesh: c.Mesh(), Settings: *s})
	n.stops = append(n.stops, n.amqp.Close)
	c.OnIsolated(func(reason string) { n.amqp.CloseConnections(reason, nil) })
	native := stream.New(stream.Options{Core: n.core, Logins: n.logins, Cluster: c, Settings: s})
	n.stops = append(n.stops, native.Close)
	c.OnIsolated(func(reason string) { native.CloseConnections(reason, nil) })
	n.startManagement(native)
	streamListeners, err := n.listen("stream", s.Stream)
	if err != nil {
		return err
	}
	native.Serve(streamListeners)
	if n.amqpListeners, err = n.listen("amqp", s.AMQP); err != nil {
		return err
	}
	for _, l := range n.amqpListeners {
		n.amqp.Serve(l)
	}
	return nil
}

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
