//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/clock"
)

const (
	reconnectDelay = 50 * time.Millisecond
	dialTimeout    = 2 * time.Second
	heartbeat      = 6 * time.Second
	// A client leaves by itself within maxVisit, so that restarted nodes get clients again.
	minVisit, maxVisit = 2 * time.Second, 14 * time.Second
)

var (
	errClosed = errors.New("the channel closed")
	errNacked = errors.New("a publish was nacked")
)

// client is an application that reconnects for as long as it runs.
type client struct {
	name string
	// home is the only node that it uses, and that it never leaves; nil means any.
	home *node
	// unreplicated means that the failure of another node may disturb it.
	unreplicated bool
	// native makes it speak the stream protocol.
	native bool
	// visit uses one connection until it breaks or its context ends.
	visit func(*visit) error
}

// visit is one connection of a client.
type visit struct {
	*amqp.Channel
	native *nativeConn // Set instead of the channel.
	ctx    context.Context
	client *client
	node   *node
	// Both are told when the channel ends: closed for the reason, and broken to end a wait.
	closed, broken chan *amqp.Error
}

// disturbance is an error that a connected client saw.
type disturbance struct {
	at     time.Time
	client *client
	node   *node
	err    error
}

func (r *round) startClient(ctx context.Context, c *client) {
	r.clients.Go(func() {
		for ; ctx.Err() == nil; clock.Sleep(ctx, r.paced(reconnectDelay)) {
			if members := r.members(); c.home == nil {
				_ = c.connect(ctx, members[rand.N(len(members))], minVisit+rand.N(maxVisit-minVisit)) // It tries again.
			} else {
				_ = c.connect(ctx, c.home, 24*time.Hour)
			}
		}
	})
}

func (c *client) connect(parent context.Context, n *node, stay time.Duration) error {
	address := n.address("amqp")
	if c.native {
		address = n.address("stream")
	}
	if address == "" {
		return errors.New(n.name + " is not serving")
	}
	socket, err := n.round.platform.dial(parent, clientsHost, address)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	ctx, cancel := context.WithTimeout(parent, stay)
	defer cancel()
	// The library's calls take no context, and a frozen node never answers them.
	context.AfterFunc(ctx, func() { time.AfterFunc(dialTimeout, func() { _ = socket.Close() }) })
	v := &visit{ctx: ctx, client: c, node: n}
	if c.native {
		left := make(chan struct{})
		defer close(left)
		if v.native, err = openNative(socket, left); err != nil {
			return err
		} else if err = c.visit(v); err != nil && ctx.Err() == nil {
			v.disturb(err)
		}
		return err
	}
	_ = socket.SetDeadline(time.Now().Add(dialTimeout)) // The library lifts it after the handshake.
	conn, err := amqp.DialConfig("amqp://guest:guest@"+address, amqp.Config{
		Heartbeat: heartbeat, Dial: func(string, string) (net.Conn, error) { return socket, nil },
	})
	if err != nil {
		return err
	}
	if v.Channel, err = conn.Channel(); err != nil {
		return err
	}
	v.closed, v.broken = v.NotifyClose(make(chan *amqp.Error, 1)), v.NotifyClose(make(chan *amqp.Error, 1))
	if err = c.visit(v); err != nil && ctx.Err() == nil {
		v.disturb(v.explain(err))
	} else if rand.N(2) == 0 { // The others just hang up.
		_ = conn.CloseDeadline(time.Now().Add(dialTimeout))
	}
	return err
}

// explain prefers the broker's reason for closing to the error that it led to.
func (v *visit) explain(err error) error {
	var reason error
	select {
	case closed := <-v.closed:
		if closed != nil {
			reason = closed
		}
	default:
	}
	return cmp.Or(reason, err)
}

func (v *visit) disturb(err error) {
	r := v.node.round
	r.mu.Lock()
	repeated := false
	if count := len(r.disturbances); count > 0 {
		last := r.disturbances[count-1]
		repeated = last.client == v.client && errors.Is(last.err, err) && time.Since(last.at) < reconnectDelay
	}
	if !repeated {
		r.disturbances = append(r.disturbances, disturbance{time.Now(), v.client, v.node, err})
	}
	r.mu.Unlock()
	if !repeated {
		r.note("    %s on %s: %v", v.client.name, v.node, err)
	}
}

// once runs work on a connection to the node, trying until it succeeds.
func (n *node) once(what string, work func(*visit) error) {
	c := &client{name: what, unreplicated: true, visit: work}
	n.round.retry(what, func() error { return c.connect(n.round.ctx, n, requestTimeout) })
}
