package shard

import (
	"testing"

	"github.com/warrenmq/warren/internal/feature"
)

func TestPacedCommandsLeaveAStrideAtATimeAndHoldUpOnlyTheirQueue(t *testing.T) {
	const paced, other, strides = 1, 2, 3
	e := epoch{clusterLevel: func() feature.Level { return feature.First }}
	e.begin(1)
	e.pacer.strideFor(paced)
	for range strides * Stride {
		e.commandsOn(paced).Yield(1) // Two bytes.
	}
	for sequence := range uint64(strides) {
		e.commandsOn(other).Yield(2)
		e.pacer.release(&e.batches)
		e.pacer.release(&e.batches)
		if commands := e.batches.seal().Len() / 2; commands != Stride+1 {
			t.Fatalf("batch %d has %d commands", sequence+1, commands)
		}
		e.batches.finish(sequence+1, nil)
	}
	if e.commandsOn(paced) != &e.batches.open.Batch {
		t.Fatal("the queue is still paced")
	}
}
