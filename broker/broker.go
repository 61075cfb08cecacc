// Package broker runs a Warren node inside a Go program or test. It is the same
// broker that `warren serve` runs, with the same durability.
//
// A Broker owns its data directory and its listeners, and shares nothing with
// any other, so several can run in one process.
package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"

	"github.com/warrenmq/warren/broker/node"
	"github.com/warrenmq/warren/internal/settings"
)

// Config configures an embedded broker. The zero Config is a broker for a test:
// on a free loopback port, with data that is deleted by Close.
type Config struct {
	// DataDir holds the broker's queues and messages, and is created if need be.
	// Empty means a temporary directory.
	DataDir string
	// Address is the HOST:PORT for AMQP clients. Empty means a free port on 127.0.0.1.
	Address string
	// User and Password are the administrator that a new data directory is
	// created with, and the credentials in URL. Each defaults to "guest", and
	// the user guest can log in only from this machine.
	User, Password string
	// NackCountsAsFailure makes a basic.nack with requeue count toward the delivery
	// limit, as in RabbitMQ 4.2 and older. The policy key nack-counts-as-failure
	// overrides it.
	NackCountsAsFailure bool
	// Logger receives the broker's log. Nil discards it.
	Logger *slog.Logger
}

// Start starts a broker, and returns once it accepts clients.
func Start(config Config) (*Broker, error) {
	s := settings.Default()
	s.DataDir = config.DataDir
	s.AMQP = settings.Listeners{Plain: []string{cmp.Or(config.Address, "127.0.0.1:0")}}
	s.Stream, s.HTTP, s.Metrics = settings.Listeners{}, settings.Listeners{}, settings.Listeners{}
	s.FirstBoot.User = cmp.Or(config.User, s.FirstBoot.User)
	s.FirstBoot.Password = cmp.Or(config.Password, s.FirstBoot.Password)
	s.NackCountsAsFailure = config.NackCountsAsFailure
	s.Logger = cmp.Or(config.Logger, s.Logger)

	b := new(Broker)
	var err error
	if s.DataDir == "" {
		if s.DataDir, err = os.MkdirTemp("", "warren-"); err != nil {
			return nil, err
		}
		b.temporaryDir = s.DataDir
	}
	if b.node, err = node.Start(context.Background(), s); err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.temporaryDir))
	}
	return b, nil
}

// Broker is a running broker. It is safe for concurrent use.
type Broker struct {
	node *node.Node
	// temporaryDir is empty, which removes nothing, if the caller chose the data directory.
	temporaryDir string
	closeOnce    sync.Once
	closeErr     error
}

// URL returns what an AMQP client dials to reach the broker, credentials included.
func (b *Broker) URL() string { return b.node.URL() }

// Failed yields one error if the broker stops by itself, as it does when a
// write to its disk fails or it finds damage that it cannot mend.
func (b *Broker) Failed() <-chan error { return b.node.Failed() }

// Close closes clients with 320, stops the broker and releases its data
// directory. Further calls return what the first did.
func (b *Broker) Close() error {
	b.closeOnce.Do(func() { b.closeErr = errors.Join(b.node.Close(), os.RemoveAll(b.temporaryDir)) })
	return b.closeErr
}
