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
	if s.DataDir != "" {
		return StartNode(context.Background(), s)
	}

	var err error
	if s.DataDir, err = os.MkdirTemp("", "warren-"); err != nil {
		return nil, err
	}
	b, err := StartNode(context.Background(), s)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.DataDir))
	}
	b.temporary.Store(true)
	return b, nil
}
