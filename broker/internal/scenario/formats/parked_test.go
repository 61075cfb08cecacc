package formats_test

import (
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/queue/wire"
	bt "github.com/warrenmq/warren/test/brokertest"
)

// fillSinceVersion2 parks a message in a queue and in a group, and has dead letters wait for a full target.
func (f fixture) fillSinceVersion2() {
	const deliveriesAllowed = 21
	f.Declare(f.prefix + "poisoned")
	f.Declare(f.prefix+"poisoned log", bt.Stream())
	f.PublishConfirmed(f.prefix+"poisoned", "poison")
	f.PublishConfirmed(f.prefix+"poisoned log", "poison")
	member, ch := f.readStream("poisoned log", amqp.Table{"x-stream-group": "audit"})
	for range deliveriesAllowed {
		f.reject("poisoned", true)
		bt.Must(f.t, bt.Receive(f.t, member).Reject(true))
	}
	bt.Must(f.t, ch.Close())

	f.Declare(f.prefix+"full", bt.MaxLength(1), bt.Argument("x-overflow", "reject-publish"))
	f.Declare(f.prefix+"waiting", bt.TTL(0), bt.DeadLetterTo(f.prefix+"full"), bt.Argument("x-dead-letter-strategy", "at-least-once"))
	f.PublishConfirmed(f.prefix+"waiting", "first", "second", "third")
	bt.Eventually(f.t, "the first dead letter has left its queue", func() bool {
		q, err := f.Admin().Queue(f.t.Context(), queueRef(f.prefix+"waiting"), admin.History{})
		return err == nil && q.DeadLetters == 2
	})
}

func (f fixture) checkSinceVersion2() {
	operator := admin.Actor{Local: true}
	redrive := admin.TransferSpec{Queue: queueRef(f.prefix + "poisoned"), States: wire.Parked}
	_, err := f.Admin().StartTransfer(f.t.Context(), operator, redrive, time.Minute)
	bt.Must(f.t, err)
	f.want("poisoned", "poison")

	count, err := f.Admin().SettleParked(f.t.Context(), operator, queueRef(f.prefix+"poisoned log"), "audit", wire.Span{To: math.MaxUint64}, true)
	bt.Must(f.t, err)
	f.same("the group's parked messages", count, uint64(1))

	for _, body := range []string{"first", "second", "third"} {
		f.same("dead letter", string(f.Get(f.prefix+"full").Body), body)
	}
}
