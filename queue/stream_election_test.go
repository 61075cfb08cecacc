package queue_test

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

func TestAnElectionSurvivesARestoreAndWaitsForTheOldReaderToYield(t *testing.T) {
	r := newStreamRig(t, wire.Config{})
	step := func(build func(*wire.Batch), want ...string) {
		t.Helper()
		var got []string
		for _, e := range r.send(build) {
			got = append(got, fmt.Sprint(e.Consumer, map[wire.EventKind]string{wire.Activated: " on", wire.Deactivated: " off"}[e.Kind]))
		}
		wantList(t, "events", got, want...)
		r.twin.reopen()
		r.requireSameState()
	}
	join := func(id wire.ConsumerID, name string) func(*wire.Batch) {
		return func(b *wire.Batch) {
			b.Consume(0, id, &wire.Subscription{Queue: streamID, Candidacy: wire.Candidacy{Name: name, Partition: 5}})
		}
	}
	step(join(1, "app"), "1 on")
	step(join(9, "other"), "9 on")
	step(func(b *wire.Batch) { b.Yield(1) }) // Unasked, it changes nothing.
	step(join(2, "app"), "1 off")
	step(join(3, "app"))
	step(func(b *wire.Batch) { b.Yield(1) }, "3 on")
	step(func(b *wire.Batch) { b.Close(0, 3, 0, wire.Requeue) }, "2 on")
}

func TestAChunkThatOvertookALostOneIsRefused(t *testing.T) {
	r := newStreamRig(t, wire.Config{})
	refusals := func(id uint64, body string) int {
		var chunk message.ChunkBuilder
		if chunk.Reset("p"); id > 1 {
			chunk.Follow(id - 1)
		}
		must(t, chunk.Add(id, nil, nativeEntry(body)))
		return len(r.append(chunk.Message()))
	}
	wantList(t, "refusals", []int{refusals(2, "b"), refusals(1, "a"), refusals(3, "c"), refusals(2, "b"), refusals(3, "c")}, 1, 0, 1, 0, 0)
	wantList(t, "stored", r.history(), "0=a", "1=b", "2=c")
}
