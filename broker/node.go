package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/amqpserver"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/forward"
	"github.com/warrenmq/warren/broker/internal/manage"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/broker/internal/streamserver"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/settings"
)

// Broker is a running node. It is safe for concurrent use.
type Broker struct {
	settings      *settings.Settings
	cluster       *cluster.Cluster
	core          *core.Core
	streams       *streams.Service
	amqp          *amqpserver.Server
	manager       *manage.Manager
	amqpListeners []settings.Listener

	// stops holds what ends each part, in the order in which they started.
	stops     []func()
	temporary atomic.Bool
	failed    chan error
	closing   chan struct{}
	closeOnce sync.Once
	closeErr  error
}

// StartNode is Start for Warren's own command, whose settings are not public.
// ctx ends the wait for the other nodes of a cluster.
func StartNode(ctx context.Context, s settings.Settings) (*Broker, error) {
	ballast := disk.WithBallast(s.FS, filepath.Join(s.DataDir, "ballast"))
	s.FS = ballast
	c, err := cluster.Start(ctx, &s)
	if err != nil {
		return nil, err
	}
	b := &Broker{settings: &s, cluster: c, failed: make(chan error, 1), closing: make(chan struct{})}
	b.stops = append(b.stops, ballast.Close)
	if err := b.start(ctx); err != nil {
		select {
		case err = <-c.Failed():
		default:
		}
		_ = b.Close() // The cause matters more than what it made fail.
		return nil, err
	}
	go b.stopOnFailure()
	return b, nil
}

func (b *Broker) start(ctx context.Context) (err error) {
	s, c := b.settings, b.cluster
	b.core, err = core.Start(ctx, core.Options{Cluster: c, Shards: c.Shards(), Mesh: c.Mesh(), Settings: s})
	if err != nil {
		return err
	}
	forwarder := forward.Start(forward.Options{Core: b.core, Shards: c.Shards(), AwaitLease: c.AwaitLease, Clock: s.Clock, Log: s.Logger, Meter: s.Meter})
	b.stops = append(b.stops, b.core.Close, forwarder.Close, c.HandOver)
	c.Shards().StartTimers()

	b.streams = streams.New(streams.Options{Shards: c.Shards(), Mesh: c.Mesh(), Log: s.Logger})
	b.stops = append(b.stops, b.streams.Close)
	b.amqp = amqpserver.New(amqpserver.Options{Streams: b.streams, Core: b.core, Lease: c, Mesh: c.Mesh(), Settings: *s})
	b.stops = append(b.stops, b.amqp.Close)
	c.OnIsolated(func(reason string) { b.amqp.CloseConnections(reason, nil) })
	native := streamserver.New(streamserver.Options{Core: b.core, Cluster: c, Streams: b.streams, Settings: s})
	b.stops = append(b.stops, native.Close)
	c.OnIsolated(func(reason string) { native.CloseConnections(reason, nil) })
	b.startManagement(native)
	streamListeners, err := b.listen("stream", s.Stream)
	if err != nil {
		return err
	}
	native.Serve(streamListeners)
	if b.amqpListeners, err = b.listen("amqp", s.AMQP); err != nil {
		return err
	}
	for _, l := range b.amqpListeners {
		b.amqp.Serve(l)
	}
	return nil
}

// stopOnFailure stops a node that can no longer keep its promises.
func (b *Broker) stopOnFailure() {
	select {
	case <-b.closing:
	case err := <-b.cluster.Failed():
		b.settings.Logger.Error("Stopping the node", "error", err)
		b.failed <- fmt.Errorf("the node has stopped: %w", err)
		_ = b.Close() // Kept for whoever calls Close next.
	}
}

// URL returns what an AMQP client dials to reach the broker, credentials included.
func (b *Broker) URL() string {
	if len(b.amqpListeners) == 0 {
		return ""
	}
	first, login := b.amqpListeners[0], b.settings.FirstBoot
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
func (b *Broker) Failed() <-chan error { return b.failed }

// Close closes clients with 320, stops the broker and releases its data
// directory. Further calls return what the first did.
func (b *Broker) Close() error {
	b.closeOnce.Do(func() {
		close(b.closing)
		for i := len(b.stops) - 1; i >= 0; i-- {
			b.stops[i]()
		}
		b.closeErr = b.cluster.Close()
		if b.temporary.Load() {
			b.closeErr = errors.Join(b.closeErr, os.RemoveAll(b.settings.DataDir))
		}
	})
	return b.closeErr
}
