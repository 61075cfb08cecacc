package lifetime_test

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

const (
	// paceInterval is how often a node measures a quick client's pace.
	paceInterval = 50 * time.Millisecond
	jobs         = 400
)

// racer takes the messages of the queue "jobs" one at a time, by a subscription or by gets. A client
// this quick is read ahead for. Nothing of that may show, whatever it or anyone else does next.
type racer struct {
	*amqp.Channel
	t          *testing.T
	b          *bt.Node
	deliveries <-chan amqp.Delivery // Nil if it polls.
	bodies     []string             // Those that it has yet to take.
	// holds is how many messages a subscription has been sent beyond those that it has taken.
	holds int
}

func onEveryRacer(t *testing.T, test func(r *racer), args ...bt.Arg) {
	for _, way := range []string{"consume", "get"} {
		for _, kind := range []string{"classic", "quorum"} {
			t.Run(way+","+kind, func(t *testing.T) {
				bubble.Run(t, func(t *testing.T) {
					b, args := bt.Start(t), append([]bt.Arg{bt.Argument("x-queue-type", kind)}, args...)
					if kind == "classic" {
						args = append(args, bt.Argument("x-max-priority", int64(9)))
					}
					b.Declare("jobs", args...)
					test(newRacer(t, b, way == "get"))
				})
			})
		}
	}
}

func newRacer(t *testing.T, b *bt.Node, polls bool) *racer {
	r := &racer{Channel: b.Channel(), t: t, b: b, bodies: bt.Numbered("job", jobs)}
	b.PublishConfirmed("jobs", r.bodies...)
	if !polls {
		var err error
		bt.Must(t, r.Qos(1, 0, false))
		r.deliveries, err = r.Consume("jobs", "racer", false, false, false, false, nil)
		bt.Must(t, err)
		r.holds = 1
	}
	return r
}

func (r *racer) want(body string, redelivered bool) (d amqp.Delivery) {
	r.t.Helper()
	if r.deliveries != nil {
		d = bt.Receive(r.t, r.deliveries)
	} else {
		var err error
		d, _, err = r.Get("jobs", false)
		bt.Must(r.t, err)
	}
	if string(d.Body) != body || d.Redelivered != redelivered {
		r.t.Fatalf("got %q (redelivered=%v), want %s", d.Body, d.Redelivered, body)
	}
	return d
}

func (r *racer) next() amqp.Delivery {
	r.t.Helper()
	body := r.bodies[0]
	r.bodies = r.bodies[1:]
	return r.want(body, false)
}

// sprint works quickly, and fails unless that leads to read-ahead: the last messages must come
// although the disk has stopped. It returns a delivery that is not acked yet.
func (r *racer) sprint() amqp.Delivery {
	r.t.Helper()
	for range 45 {
		r.b.Clock.Advance(time.Millisecond)
		bt.Must(r.t, r.next().Ack(false))
	}
	r.wantDepth(len(r.bodies) - r.holds)
	resume := r.b.Disk.Stall()
	giveUp := time.AfterFunc(time.Second, resume)
	defer func() {
		if !giveUp.Stop() {
			r.t.Fatal("the client had to wait for the disk")
		}
		resume()
	}()
	for range 3 {
		bt.Must(r.t, r.next().Ack(false))
	}
	return r.next()
}

// wantDepth asks on the racer's own channel, and so after all that it has done.
func (r *racer) wantDepth(want int) {
	r.t.Helper()
	q, err := r.QueueDeclarePassive("jobs", true, false, false, false, nil)
	if bt.Must(r.t, err); q.Messages != want {
		r.t.Fatalf("the queue has %d messages, want %d", q.Messages, want)
	}
}

// wantNoMore ends a subscription.
func (r *racer) wantNoMore() {
	r.t.Helper()
	if r.deliveries == nil {
		worker{r.Channel, r.t}.wantNone("jobs")
		return
	}
	bt.Must(r.t, r.Cancel("racer", false))
	if d, more := <-r.deliveries; more {
		r.t.Fatalf("%s came", d.Body)
	}
}

func (r *racer) wantTheRestUnflagged(rest []amqp.Delivery) {
	r.t.Helper()
	for _, d := range rest {
		if d.Redelivered {
			r.t.Fatalf("%s is flagged", d.Body)
		}
	}
}

func TestQuickClientSeesStrictOrderAndExactCountsAndKeepsNothingBack(t *testing.T) {
	onEveryRacer(t, func(r *racer) {
		d := r.sprint()
		r.wantDepth(len(r.bodies))
		bt.Must(r.t, d.Nack(false, true))
		bt.Must(r.t, r.want(string(d.Body), true).Ack(false))

		d = r.sprint()
		bt.Must(r.t, r.Close())
		r.wantTheRestUnflagged(r.b.WantMessages("jobs", append([]string{string(d.Body)}, r.bodies...)...)[1:])
	})
}

func TestWhatWasReadAheadForAClientThatHasStoppedGoesToOthers(t *testing.T) {
	onEveryRacer(t, func(r *racer) {
		r.sprint()
		for range 3 {
			r.b.Clock.Advance(paceInterval)
		}
		r.wantTheRestUnflagged(r.b.WantMessages("jobs", r.bodies...))
	})
}

func TestAfterAPurgeOrAPauseAQuickClientGetsNothingMore(t *testing.T) {
	onEveryRacer(t, func(r *racer) {
		pause := func(paused bool) {
			bt.Must(r.t, r.b.Admin().PauseQueue(r.t.Context(), admin.Actor{User: "guest"}, admin.Ref{VHost: "/", Name: "jobs"}, paused))
		}
		d := r.sprint()
		pause(true)
		bt.Must(r.t, d.Ack(false))
		if r.wantDepth(len(r.bodies)); r.deliveries == nil {
			r.wantNoMore()
		}
		pause(false)

		d = r.sprint()
		purged, err := r.b.Channel().QueuePurge("jobs", false)
		if bt.Must(r.t, err); purged != len(r.bodies) {
			r.t.Fatalf("%d were purged, want %d", purged, len(r.bodies))
		}
		bt.Must(r.t, d.Ack(false))
		r.wantNoMore()
	})
}

func TestUrgentMessagePassesThoseThatWereReadAhead(t *testing.T) {
	onEveryRacer(t, func(r *racer) {
		d := r.sprint()
		send(r.t, r.b, "jobs", "from another", amqp.Publishing{Priority: 8})
		bt.Must(r.t, d.Ack(false))
		bt.Must(r.t, r.want("from another", false).Ack(false))

		d = r.sprint()
		resume := r.b.Disk.Stall() // The queue cannot be quicker than the client.
		bt.Must(r.t, r.Publish("", "jobs", false, false, amqp.Publishing{Priority: 8, Body: []byte("its own")}))
		bt.Must(r.t, d.Ack(false))
		time.AfterFunc(time.Millisecond, resume)
		bt.Must(r.t, r.want("its own", false).Ack(false))
		r.next()
	})
}

func TestMessageThatWasReadAheadExpiresOnTime(t *testing.T) {
	onEveryRacer(t, func(r *racer) {
		d := r.sprint()
		r.b.Clock.Advance(time.Minute)
		bt.Must(r.t, d.Ack(false))
		r.wantNoMore()
		r.b.WantEmpty("jobs")
	}, bt.TTL(time.Minute))
}

func TestLengthLimitCountsWhatWasReadAhead(t *testing.T) {
	const limit = 2*jobs + 10
	onEveryRacer(t, func(r *racer) {
		r.sprint()
		r.b.PublishConfirmed("jobs", bt.Numbered("more", limit-len(r.bodies))...)
		if r.b.Publish("", "jobs", amqp.Publishing{}) {
			r.t.Error("the queue took a message beyond its limit")
		}
		r.wantDepth(limit)
	}, bt.MaxLength(limit), bt.Argument("x-overflow", "reject-publish"))
}

func TestGetsKeepTheirOrderAndTheirCountsAcrossNodes(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		c.Nodes[0].Declare("jobs", bt.LedHere())
		r := newRacer(t, c.Nodes[1], true)
		quickly := func() {
			for range 30 {
				r.b.Clock.Advance(time.Millisecond)
				d := r.next()
				if bt.Must(t, d.Ack(false)); int(d.MessageCount) != len(r.bodies) {
					t.Fatalf("%s says that %d are left, want %d", d.Body, d.MessageCount, len(r.bodies))
				}
			}
		}
		for round, takeOne := range []func(){
			func() { bt.Must(t, newWorker(t, c.Nodes[2]).want("jobs", r.bodies[0]).Ack(false)) },
			func() {
				ch := c.Nodes[2].Channel()
				bt.Must(t, ch.Qos(1, 0, false))
				deliveries, err := ch.Consume("jobs", "once", false, false, false, false, nil)
				bt.Must(t, err)
				if d := bt.Receive(t, deliveries); string(d.Body) != r.bodies[0] {
					t.Fatalf("a new consumer got %s, want %s", d.Body, r.bodies[0])
				}
				bt.Must(t, ch.Cancel("once", false))
			},
		} {
			quickly()
			r.bodies = append(r.bodies, fmt.Sprint("late-", round))
			r.b.PublishConfirmed("jobs", r.bodies[len(r.bodies)-1])
			bt.Must(t, r.sprint().Ack(false))
			quickly()
			takeOne()
			r.bodies = r.bodies[1:]
			r.b.Clock.Advance(2 * time.Second)
			quickly()
		}
	})
}

func TestSlowWorkerIsNotReadAheadFor(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		b := bt.Start(t)
		b.Declare("jobs")
		r := newRacer(t, b, false)
		for range 40 {
			d := r.next()
			b.Clock.Advance(30 * time.Millisecond)
			bt.Must(t, d.Ack(false))
		}
		r.next()
		b.WantMessages("jobs", r.bodies...)
	})
}
