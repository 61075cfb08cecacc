package datadir_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/warrenmq/warren/internal/brokertest"
	"github.com/warrenmq/warren/internal/disk/crashdisk"
)

func TestPowerLossAtAnyPointOfAFirstStartLeavesADirectoryThatStarts(t *testing.T) {
	for calls, lost := 1, true; lost; calls++ {
		lost = false
		t.Run(fmt.Sprint("call ", calls), func(t *testing.T) {
			b := brokertest.New(t)
			b.Disk.LosePowerAfter(calls, uint64(calls))
			err := b.TryStart()
			if err == nil {
				err = b.TryDeclare("orders")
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
