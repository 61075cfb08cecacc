package lifetime_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

var modelSeeds = flag.Uint64("model-seeds", 1, "how many random runs of quick clients to make on each type of queue")

// modelTTL is more than all the small steps of a run take.
const modelTTL = time.Minute

type job struct {
	number          int
	priority        uint8
	mortal, flagged bool
	overdue         bool
	tag             uint64
}

// model is a client that is read ahead for, beside the queue that it should see if it were not.
type model struct {
	t       *testing.T
	random  *rand.Rand
	b       *bt.Node
	classic bool
	steps   []string

	ready, held []job
	published   int

	ch         *amqp.Channel
	deliveries <-chan amqp.Delivery // Nil if it polls.
	prefetch   int
	noAck      bool
	// taken counts its messages, and instant those that came too soon to have waited for the queue's node.
	taken, instant int
}

func TestQuickClientsSeeTheQueueThatSlowOnesWould(t *testing.T) {
	for seed := range *modelSeeds {
		for _, kind := range []string{"classic", "quorum"} {
			t.Run(fmt.Sprint(kind, ",seed=", seed), func(t *testing.T) {
				bubble.Run(t, func(t *testing.T) {
					c, limit := bt.StartCluster(t, 3), bt.Argument("x-delivery-limit", int64(1000))
					if kind == "classic" {
						limit = bt.Argument("x-max-priority", int64(9))
					}
					c.Nodes[0].Declare("jobs", bt.Argument("x-queue-type", kind), limit, bt.LedHere())
					m := &model{t: t, random: rand.New(rand.NewPCG(seed, uint64(len(kind)))), b: c.Nodes[1], classic: kind == "classic"}
					m.run()
				})
			})
		}
	}
}

func (m *model) run() {
	defer func() {
		if m.t.Failed() {
			m.t.Log("the last steps:", m.steps[max(0, len(m.steps)-8):])
		}
	}()
	surprises := []struct {
		name string
		do   func()
	}{
		{"requeue", m.requeue}, {"recover", m.recoverAll}, {"urgent", func() { m.publish(1, 8) }}, {"more", func() { m.publish(3, 1) }},
		{"own", m.publishOwn}, {"purge", m.purge}, {"rest", m.rest}, {"expire", m.expire}, {"other", m.getElsewhere}, {"count", m.count},
	}
	for visit := range 6 {
		m.open(visit%3 == 0, visit%3 == 1)
		for range 5 {
			m.publish(max(0, 45+m.random.IntN(40)-len(m.ready)), 2)
			for range 25 + m.random.IntN(25) {
				m.work()
			}
			for range 1 + m.random.IntN(2) {
				surprise := surprises[m.random.IntN(len(surprises))]
				m.steps = append(m.steps, surprise.name)
				surprise.do()
				m.work()
			}
		}
		bt.Must(m.t, m.ch.Close())
		m.giveBack(len(m.held))
	}
	if m.instant < m.taken/10 {
		m.t.Errorf("only %d of %d messages were read ahead", m.instant, m.taken)
	}
}

func (m *model) open(subscribes, noAck bool) {
	m.ch, m.deliveries, m.prefetch, m.noAck = m.b.Channel(), nil, 1+m.random.IntN(3), noAck
	m.steps = append(m.steps, fmt.Sprintf("open(subscribes=%v noAck=%v prefetch=%d)", subscribes, noAck, m.prefetch))
	if subscribes {
		var err error
		bt.Must(m.t, m.ch.Qos(m.prefetch, 0, false))
		m.deliveries, err = m.ch.Consume("jobs", "", false, false, false, false, nil)
		bt.Must(m.t, err)
		m.receive()
	}
}

// sort puts the ready messages in the queue's order. A quorum queue serves returned ones first, as they came back.
func (m *model) sort() {
	m.ready = slices.DeleteFunc(m.ready, func(j job) bool { return j.overdue })
	slices.SortStableFunc(m.ready, func(a, b job) int {
		switch {
		case m.classic || !a.flagged && !b.flagged:
			return cmp.Or(cmp.Compare(b.priority, a.priority), a.number-b.number)
		case a.flagged == b.flagged:
			return 0
		case a.flagged:
			return -1
		}
		return 1
	})
}

func (m *model) take(d amqp.Delivery, at int) job {
	m.t.Helper()
	if at < 0 || at >= len(m.ready) {
		m.t.Fatalf("got %s, which is not in the queue", d.Body)
	}
	j := m.ready[at]
	if string(d.Body) != strconv.Itoa(j.number) || d.Redelivered != j.flagged {
		m.t.Fatalf("got %s (redelivered=%v), want %+v", d.Body, d.Redelivered, j)
	}
	m.ready, j.tag = slices.Delete(m.ready, at, at+1), d.DeliveryTag
	return j
}

// receive takes all that a subscription has room for.
func (m *model) receive() {
	m.t.Helper()
	for m.deliveries != nil && len(m.held) < m.prefetch && len(m.ready) > 0 {
		m.held = append(m.held, m.take(bt.Receive(m.t, m.deliveries), 0))
	}
}

// get reports whether there was a message.
func (m *model) get() bool {
	m.t.Helper()
	d, found, err := m.ch.Get("jobs", m.noAck)
	if bt.Must(m.t, err); !found {
		if len(m.ready) > 0 {
			m.t.Fatalf("got nothing, want %+v", m.ready[0])
		}
		return false
	}
	if j := m.take(d, 0); !m.noAck {
		m.held = append(m.held, j)
	}
	if int(d.MessageCount) != len(m.ready) {
		m.t.Fatalf("%s says that %d are left, want %d", d.Body, d.MessageCount, len(m.ready))
	}
	return true
}

// work settles a message and takes the next.
func (m *model) work() {
	m.t.Helper()
	m.b.Clock.Advance(time.Millisecond)
	began, before := time.Now(), len(m.ready)
	if len(m.held) >= m.prefetch || len(m.held) > 0 && len(m.ready) == 0 {
		at := m.random.IntN(len(m.held))
		if tag := m.held[at].tag; m.random.IntN(10) == 0 {
			bt.Must(m.t, m.ch.Reject(tag, false))
		} else {
			bt.Must(m.t, m.ch.Ack(tag, false))
		}
		m.held = slices.Delete(m.held, at, at+1)
	}
	if m.receive(); m.deliveries == nil {
		m.get()
	}
	if len(m.ready) == before {
		m.count() // Nothing else shows that the settle has arrived.
	} else if m.taken++; time.Since(began) < time.Millisecond {
		m.instant++
	}
}

// count asks on the client's own channel, and so after all that it has done.
func (m *model) count() {
	m.t.Helper()
	q, err := m.ch.QueueDeclarePassive("jobs", true, false, false, false, nil)
	if bt.Must(m.t, err); q.Messages != len(m.ready) || len(m.deliveries) > 0 {
		m.t.Fatalf("the queue has %d messages, want %d", q.Messages, len(m.ready))
	}
}

func (m *model) newJob(priority uint8) amqp.Publishing {
	m.published++
	j := job{number: m.published, priority: priority, mortal: m.random.IntN(2) == 0}
	m.ready = append(m.ready, j)
	m.sort()
	p := amqp.Publishing{Body: []byte(strconv.Itoa(j.number)), Priority: priority, DeliveryMode: amqp.Persistent}
	if j.mortal {
		p.Expiration = strconv.FormatInt(modelTTL.Milliseconds(), 10)
	}
	return p
}

func (m *model) publish(count int, priority uint8) {
	m.t.Helper()
	ch := m.b.Channel()
	bt.Must(m.t, ch.Tx())
	for range count {
		bt.Must(m.t, ch.Publish("", "jobs", false, false, m.newJob(priority)))
	}
	bt.Must(m.t, ch.TxCommit())
	bt.Must(m.t, ch.Close())
	m.receive()
}

// publishOwn does not wait, so the client's next step races with the queue.
func (m *model) publishOwn() {
	if m.deliveries == nil {
		bt.Must(m.t, m.ch.Publish("", "jobs", false, false, m.newJob(uint8(1+m.random.IntN(8)))))
	}
}

// giveBack is for the oldest that the client holds.
func (m *model) giveBack(count int) {
	for _, j := range m.held[:count] {
		j.flagged = true
		m.ready = append(m.ready, j)
	}
	m.held = m.held[count:]
	m.sort()
}

func (m *model) requeue() {
	if len(m.held) > 0 {
		bt.Must(m.t, m.ch.Nack(m.held[0].tag, false, true))
		m.giveBack(1)
		m.receive()
	}
}

func (m *model) recoverAll() {
	bt.Must(m.t, m.ch.Recover(true)) //nolint:staticcheck // Clients still use it.
	m.giveBack(len(m.held))
	m.receive()
}

func (m *model) purge() {
	m.count()
	ch := m.b.Channel()
	purged, err := ch.QueuePurge("jobs", false)
	if bt.Must(m.t, err); purged != len(m.ready) {
		m.t.Fatalf("%d were purged, want %d", purged, len(m.ready))
	}
	m.ready = nil
	bt.Must(m.t, ch.Close())
}

func (m *model) rest() {
	for range m.random.IntN(6) {
		m.b.Clock.Advance(paceInterval)
	}
}

func (m *model) expire() {
	m.count()
	m.b.Clock.Advance(modelTTL + time.Second)
	for _, list := range [][]job{m.ready, m.held} {
		for i := range list {
			list[i].overdue = list[i].mortal
		}
	}
	m.sort()
	bt.Eventually(m.t, "the rest have expired", func() bool { return m.b.Depth("jobs") == len(m.ready) })
}

// getElsewhere is another client's get. That passes a subscription's read-ahead, as it does its prefetch.
func (m *model) getElsewhere() {
	m.count()
	ch, at := m.b.Channel(), 0
	d, found, err := ch.Get("jobs", false)
	if bt.Must(m.t, err); found {
		if m.deliveries != nil {
			at = slices.IndexFunc(m.ready, func(j job) bool { return strconv.Itoa(j.number) == string(d.Body) })
		}
		m.take(d, at)
		bt.Must(m.t, d.Ack(false))
	} else if m.deliveries == nil && len(m.ready) > 0 {
		m.t.Fatalf("another client got nothing, want %+v", m.ready[0])
	}
	bt.Must(m.t, ch.Close())
}
