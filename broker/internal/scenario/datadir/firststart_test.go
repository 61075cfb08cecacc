package datadir_test

import (
	"errors"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestPowerLossAtAnyPointOfAFirstStartLeavesADirectoryThatStarts(t *testing.T) {
	for calls, lost := 1, true; lost; calls++ {
		lost = false
		t.Run(fmt.Sprint("call ", calls), func(t *testing.T) {
			b := brokertest.New(t)
			b.Disk.LosePowerAfter(calls, uint64(calls))
			err := b.TryStart()
			if err == nil {
				err = tryFirstDeclare(b)
			}
			_, probe := b.Disk.List(b.DataDir)
			if lost = errors.Is(probe, crashdisk.ErrPowerLost); !lost {
				brokertest.Must(t, err)
			}
			b.LosePower()
			b.Restart()
			b.Declare("orders")
			b.PublishConfirmed("orders", "order-17")
		})
	}
}

// tryFirstDeclare may fail at any step: a node that has lost its disk stops itself.
func tryFirstDeclare(b *brokertest.Node) error {
	conn, err := amqp.Dial(b.URL())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ch, err := conn.Channel()
	if err == nil {
		_, err = ch.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	}
	return err
}
