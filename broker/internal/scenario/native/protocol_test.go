package native_test

import (
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestCreateAndDeleteAnswerWithRabbitMQsCodes(t *testing.T) {
	t.Parallel()
	b := start(t)
	b.Declare("queue")
	r := opened(t, b)
	r.expect(ok, create, "s", pairs{"max-age", "1h", "max-length-bytes", "5000", "unknown", "dropped"})
	r.expect(streamExists, create, "s", pairs{"max-age", "1h", "max-length-bytes", "5000"})
	r.expect(precondition, create, "s", pairs{"max-age", "2h"})
	b.Declare("s", brokertest.Stream(), brokertest.Argument("x-max-age", "1h"), brokertest.Argument("x-max-length-bytes", 5000))
	for _, name := range []string{"", "amq.s", "two\nlines", strings.Repeat("n", 256), "queue"} {
		r.expect(precondition, create, name, pairs{})
	}
	for _, bad := range []pairs{{"max-age", "soon"}, {"max-length-bytes", "many"}, {"initial-cluster-size", "0"}} {
		r.expect(precondition, create, "other", bad)
	}
	r.expect(noStream, deleteStream, "queue")
	r.expect(noStream, deleteStream, "other")
	r.expect(ok, deleteStream, "s")
	r.expect(noStream, deleteStream, "s")
}

func TestADeletedStreamDropsItsPublishersAndSubscriptionsOnce(t *testing.T) {
	t.Parallel()
	b := start(t)
	r := opened(t, b, "s")
	r.expect(ok, declarePublisher, uint8(3), "", "s")
	r.expect(ok, subscribe, uint8(4), "s", first, uint16(1))
	opened(t, b).expect(ok, deleteStream, "s")
	r.want(metadataUpdate, unavailable, "s")
	r.expect(ok, create, "s", pairs{})
	r.write(publishFrame(3, 9, "late"))
	r.want(publishError, uint8(3), 1, uint64(9), noPublisher)
	r.expect(noPublisher, deletePublisher, uint8(3))
	r.expect(noSubscription, unsubscribe, uint8(4))
}

func TestASuperStreamIsCreatedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	r := opened(t, start(t), "taken")
	r.expect(streamExists, createSuperStream, "super", []string{"a", "taken"}, []string{"0", "1"}, pairs{})
	r.expect(precondition, createSuperStream, "super", []string{"a", "a"}, []string{"0", "1"}, pairs{})
	r.expect(precondition, createSuperStream, "super", []string{"a", "b"}, []string{"0"}, pairs{})
	r.expect(precondition, createSuperStream, "super", []string{"a", "b"}, []string{"0", strings.Repeat("k", 256)}, pairs{})
	r.expect(precondition, createSuperStream, "super", []string{"a"}, []string{"0"}, pairs{"max-age", "soon"})
	r.expect(noStream, route, "0", "super")
	r.expect(noStream, streamStats, "a")
	r.expect(ok, createSuperStream, "super", []string{"a"}, []string{"0"}, pairs{})
	r.expect(streamExists, createSuperStream, "super", []string{"b"}, []string{"0"}, pairs{})
}

func TestMetadataAndOpenGiveTheAdvertisedAddress(t *testing.T) {
	t.Parallel()
	b := start(t, func(s *settings.Settings) {
		s.StreamAdvertised = settings.Advertised{Host: "proxy.invalid", Port: 15552}
	})
	b.Declare("s", brokertest.Stream())
	b.Declare("queue", brokertest.Classic())
	r := dial(t, b).tuned("guest", 0, 0)
	same(t, "properties", r.expect(ok, open, "/"), encode(nil, pairs{"advertised_host", "proxy.invalid", "advertised_port", "15552"}))
	r.send(metadata, 5, []string{"s", "queue", "none"})
	r.want(metadata|response, 5, 1, uint16(0), "proxy.invalid", 15552,
		3, "s", ok, uint16(0), 0, "queue", noStream, uint16(0xffff), 0, "none", noStream, uint16(0xffff), 0)
}

func TestIdsAtOrBelowTheHighestOfAReferenceAreConfirmedAndNotStored(t *testing.T) {
	t.Parallel()
	b := start(t)
	r := opened(t, b, "s")
	same(t, "sequence", r.expect(ok, querySequence, "shop", "s"), encode(nil, uint64(0)))
	r.expect(ok, declarePublisher, uint8(1), "shop", "s")
	r.expect(precondition, declarePublisher, uint8(1), "", "s")
	r.expect(precondition, declarePublisher, uint8(2), "shop", "s")
	r.expect(precondition, declarePublisher, uint8(2), strings.Repeat("r", 256), "s")
	r.expect(noStream, declarePublisher, uint8(2), "", "none")
	r.publish(1, 0, "a", "b")
	r.publish(1, 0, "a")

	again := opened(t, b)
	again.expect(ok, declarePublisher, uint8(1), "shop", "s")
	again.publish(1, 1, "b", "c")
	again.publish(1, 10, "d")
	r.publish(1, 5, "late")
	same(t, "sequence", r.expect(ok, querySequence, "shop", "s"), encode(nil, uint64(10)))
	again.publish(1, 11, "e")
	r.expect(ok, subscribe, uint8(0), "s", first, uint16(10))
	r.wantMessages(0, "a", "b", "c", "d", "e")
}

func TestOneCreditBuysOneChunk(t *testing.T) {
	t.Parallel()
	b := start(t)
	r := opened(t, b, "s")
	r.expect(ok, declarePublisher, uint8(0), "", "s")
	for _, body := range []string{"a", "b", "c"} {
		r.publish(0, 1, body, body)
		b.Clock.Advance(time.Millisecond)
	}
	r.expect(ok, subscribe, uint8(7), "s", absolute, uint64(1), uint16(1))
	same(t, "chunk", r.chunk(), chunk{7, 0, 0, []string{"a", "a"}})
	r.wantQuiet("s")
	r.expect(subscriptionExists, subscribe, uint8(7), "s", first, uint16(1))
	r.expect(precondition, subscribe, uint8(8), "s", uint16(9), uint16(1))
	r.send(credit, uint8(7), uint16(1))
	same(t, "chunk", r.chunk(), chunk{7, 0, 2, []string{"b", "b"}})
	r.expect(ok, unsubscribe, uint8(7))
	r.send(credit, uint8(7), uint16(1))
	r.want(credit|response, noSubscription, uint8(7))

	r.expect(ok, commandVersions, 1, deliver, uint16(1), uint16(2))
	r.expect(ok, subscribe, uint8(7), "s", first, uint16(1))
	same(t, "chunk with the committed id", r.chunk(), chunk{7, 4, 0, []string{"a", "a"}})
}

func TestAStoredOffsetMayMoveBackAndUsesUpNoOffset(t *testing.T) {
	t.Parallel()
	r := opened(t, start(t), "s")
	same(t, "offset", r.expect(noOffset, queryOffset, "app", "s"), encode(nil, uint64(0)))
	same(t, "offset", r.expect(noStream, queryOffset, "app", "none"), encode(nil, uint64(0)))
	for offset := range uint64(3000) {
		r.send(storeOffset, "app", "s", 3006-offset)
	}
	same(t, "offset", r.expect(ok, queryOffset, "app", "s"), encode(nil, uint64(7)))
	r.expect(ok, declarePublisher, uint8(0), "", "s")
	r.publish(0, 1, "a")
	r.expect(ok, subscribe, uint8(0), "s", first, uint16(1))
	r.wantMessages(0, "a")
}

func TestAPartitionMovesOnlyAfterItsActiveConsumerHasAnswered(t *testing.T) {
	t.Parallel()
	b := start(t)
	older, younger := opened(t, b), opened(t, b)
	older.expect(ok, createSuperStream, "super", []string{"p0", "p1"}, []string{"0", "1"}, pairs{})
	older.expect(ok, declarePublisher, uint8(0), "", "p1")
	older.publish(0, 1, "a")
	older.expect(precondition, subscribe, uint8(0), "p0", first, uint16(1), pairs{"single-active-consumer", "true"})
	older.subscribeAlone(0, "p0", "app", "super-stream", "super")
	older.wantUpdate(0, 1)(next)
	older.subscribeAlone(1, "p1", "app", "super-stream", "super")
	answer := older.wantUpdate(1, 1)
	older.wantQuiet("p1")
	answer(uint16(0)) // No preference, so the subscription's own offset.
	older.wantMessages(0, "a")

	younger.subscribeAlone(0, "p0", "app", "super-stream", "super")
	younger.subscribeAlone(1, "p1", "app", "super-stream", "super")
	answer = older.wantUpdate(1, 0)
	older.publish(0, 2, "b")
	younger.wantQuiet("p1")
	answer(uint16(0))
	younger.wantUpdate(1, 1)(absolute, uint64(1))
	younger.wantMessages(1, "b")

	must(t, older.socket.Close())
	younger.wantUpdate(0, 1)
}

func TestAConsumerThatNeverAnswersItsUpdateLosesItsPlace(t *testing.T) {
	t.Parallel()
	b := start(t)
	mute, waiting := opened(t, b, "s"), opened(t, b)
	mute.subscribeAlone(0, "s", "app")
	mute.wantUpdate(0, 1)
	waiting.subscribeAlone(0, "s", "app")
	b.Clock.Advance(time.Minute)
	if reason := mute.wantClose(precondition); !strings.Contains(reason, "did not answer") {
		t.Errorf("the reason is %q", reason)
	}
	waiting.wantUpdate(0, 1)
}

func TestAnAlarmHoldsPublishersAndNotConsumers(t *testing.T) {
	t.Parallel()
	b := start(t)
	publisher, reader := opened(t, b, "s"), opened(t, b)
	publisher.expect(ok, declarePublisher, uint8(0), "", "s")
	publisher.publish(0, 1, "before")
	api := b.Broker.Admin()
	inState := func(state string, want int) {
		brokertest.Eventually(t, "connections are "+state, func() bool {
			count := 0
			for _, c := range api.Connections(t.Context(), admin.ClientQuery{Scope: admin.Everywhere()}) {
				if c.State == state {
					count++
				}
			}
			return count == want
		})
	}
	b.Disk.SetFreeSpace(100 << 20)
	inState("blocking", 2)
	publisher.write(publishFrame(0, 2, "during"))
	inState("blocked", 1)
	reader.expect(ok, subscribe, uint8(0), "s", first, uint16(10))
	reader.wantMessages(0, "before")
	reader.wantQuiet("s")

	b.Disk.SetFreeSpace(100 << 30)
	publisher.wantConfirms(0, 2, 1)
	reader.wantMessages(1, "during")
}

func TestAReaderThatStopsReadingStallsNobody(t *testing.T) {
	t.Parallel()
	b := start(t)
	stuck, r := opened(t, b, "s"), opened(t, b)
	stuck.expect(ok, subscribe, uint8(0), "s", first, uint16(60_000))
	r.expect(ok, declarePublisher, uint8(0), "", "s")
	body := strings.Repeat("x", 500_000)
	for id := range uint64(40) {
		r.publish(0, id, body)
	}
	for offset := range uint64(40) {
		stuck.wantMessages(offset, body)
	}
}
