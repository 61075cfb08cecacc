package queue_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

var (
	levels  = []feature.Level{feature.First, feature.Safekeeping}
	mortal  = wire.Config{Name: "q", Kind: wire.Quorum, DeadLetter: true, DeadLetterExchange: "dlx", HasDeadLetterKey: true, DeadLetterKey: "dead"}
	delayer = wire.Config{Name: "later", Kind: wire.Quorum, DelayQueue: true}
	all     = wire.Span{To: math.MaxUint64}
)

// published returns a message as a publisher's node hands it to a link.
func published(body string, headers ...amqp.Field) *message.Message {
	edit := amqp.Edit{SetHeaders: headers, Set: []amqp.Setting{{Property: amqp.Expiration, Text: "60000"}}}
	m := &message.Message{
		Exchange: []byte("x"), RoutingKey: []byte("key"), Properties: new(amqp.Properties).AppendEdited(nil, edit),
		Body: []byte(body), TTL: message.Limit{Value: 60000, Set: true},
	}
	format.Reader{}.Describe(m)
	return m
}

func inGroup(name string) amqp.Field { return amqp.Field{Name: "x-group-id", Value: amqp.String(name)} }

func header(t testing.TB, m *message.Message, name string) amqp.Value {
	t.Helper()
	var p amqp.Properties
	must(t, p.Parse(m.Properties))
	value, _ := p.Headers().Get(name)
	return value
}

func newRigAt(t *testing.T, level feature.Level, config wire.Config) *rig {
	r := newRig(t)
	r.raiseTo(level)
	r.create(config)
	return r
}

func (r *rig) raiseTo(level feature.Level) { r.send(func(b *wire.Batch) { b.RaiseLevel(level) }) }

func (r *rig) put(m *message.Message) []wire.Event {
	return r.send(func(b *wire.Batch) { b.Publish([]wire.ID{subject}, m) })
}

// reject gets the next message and discards it.
func (r *rig) reject() {
	id := wire.ConsumerID(r.sequence)
	r.send(func(b *wire.Batch) {
		b.Get(0, id, &wire.Subscription{Queue: subject})
		b.Settle(id, 1, 1, wire.Discard)
	})
}

// fromOutbox settles the outbox's one message, and returns it as it was delivered.
func (r *rig) fromOutbox(outcome wire.Outcome) *message.Message {
	r.t.Helper()
	id := wire.ConsumerID(r.sequence)
	events := r.send(func(b *wire.Batch) {
		b.Consume(0, id, &wire.Subscription{Queue: subject, Outbox: true, Credit: 1 << 30})
	})
	r.send(func(b *wire.Batch) { b.Close(0, id, 1, outcome) })
	if len(events) != 1 {
		r.t.Fatalf("the outbox gave %+v", events)
	}
	return &events[0].Message
}

func (r *rig) browse() (messages []message.Message) {
	_, _, err := r.steady.machine.Browse(subject, queue.BrowseQuery{States: wire.AnyState, Limit: 10}, func(b *queue.Browsed) bool {
		messages = append(messages, b.Message.Clone())
		return true
	})
	must(r.t, err)
	return messages
}

func (r *rig) export() []byte {
	batch, _, err := r.steady.machine.Export(subject, all)
	must(r.t, err)
	return batch
}

func (r *rig) restore(batch []byte) wire.Status {
	return r.send(func(b *wire.Batch) { b.Import(1, subject, batch) })[0].Reply.Status
}

// The first level's headers are those of the first release, as feature_test.go shows.
func TestDeathsAreShownAlikeWheneverTheLevelRises(t *testing.T) {
	// live lets a message die three times, and returns all that a user is shown of it.
	live := func(risesAt int) (shown [][]byte) {
		r, steps := newRigAt(t, feature.First, mortal), 0
		step := func() {
			if steps++; steps == risesAt {
				r.raiseTo(feature.Safekeeping)
			}
			r.twin.reopen()
		}
		m := published("m", inGroup("g"), amqp.Field{Name: "CC", Value: amqp.Array(amqp.String("copy"))})
		for _, die := range []func(){func() { r.advance(60000) }, r.reject, r.reject} {
			step()
			r.put(m)
			step()
			die()
			step()
			shown = append(shown, r.browse()[0].Properties, r.export())
			m = r.fromOutbox(wire.Ack)
			format.Render(m)
			shown = append(shown, m.Append(nil, feature.First))
		}
		r.requireSameState()
		wantList(t, "the queues that it must not go to", format.CycleQueues(m))
		if reason, _ := header(t, m, "x-first-death-reason").Text(); reason != "expired" || !format.DiedOf(m, message.Rejected) {
			t.Fatalf("its properties are %q", m.Properties)
		}
		return shown
	}
	want := live(0)
	for risesAt := 1; risesAt <= 9; risesAt++ {
		for i, got := range live(risesAt) {
			if !bytes.Equal(got, want[i]) {
				t.Fatalf("with the level rising at step %d, sight %d is\n%q, want\n%q", risesAt, i, got, want[i])
			}
		}
	}
}

func TestAParkedDeadLetterThatDiesAgainShowsBothDeaths(t *testing.T) {
	config := mortal
	config.MessageTTL = message.Limit{Value: 1000, Set: true}
	r := newRigAt(t, feature.Safekeeping, config)
	r.put(published("m"))
	r.reject()
	r.fromOutbox(wire.Park)
	r.advance(1000)
	m := r.fromOutbox(wire.Ack)
	format.Render(m)
	var deaths []string
	for death := range header(t, m, "x-death").Items() {
		fields, _ := death.Table()
		reason, _ := fields.Get("reason")
		exchange, _ := fields.Get("exchange")
		deaths = append(deaths, fmt.Sprintf("%s from %s", reason.Data(), exchange.Data()))
	}
	wantList(t, "deaths", deaths, "expired from dlx", "rejected from x")
}

func TestADelayIsServedOnceWheneverTheLevelRises(t *testing.T) {
	for _, before := range levels {
		for _, after := range levels {
			r := newRigAt(t, before, delayer)
			r.put(published("m", amqp.Field{Name: "x-delay", Value: amqp.String("500")}))
			r.raiseTo(after)
			if r.advance(499); r.info(subject).Outbox != 0 {
				t.Fatalf("from level %d to %d, the message did not wait", before, after)
			}
			r.advance(1)
			m := r.fromOutbox(wire.Ack)
			format.Render(m)
			if delay, _ := header(t, m, "x-delay").Int(); delay != -500 {
				t.Fatalf("from level %d to %d, x-delay became %d", before, after, delay)
			}
			if r.put(m); r.info(subject).Outbox != 1 {
				t.Fatalf("from level %d to %d, the message waits a second time", before, after)
			}
		}
	}
}

func TestGroupsThatAPolicyTurnsOnSpanMessagesOfBothLevels(t *testing.T) {
	r := newRigAt(t, feature.First, wire.Config{Kind: wire.Quorum})
	r.put(published("old a", inGroup("a")))
	r.raiseTo(feature.Safekeeping)
	r.put(published("new a", inGroup("a")))
	r.put(published("new b", inGroup("b")))
	r.send(func(b *wire.Batch) { b.Configure(subject, 2, &wire.Config{Kind: wire.Quorum, MessageGroups: true}) })
	wantDeliveries(t, r.send(consume(0, 1<<20)), "old a", "new b")
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Settle(1, 1, 1, wire.Ack) }), "new a")
}

// noFormats panics at any call.
type noFormats struct{ queue.Formats }

func TestTheSecondLevelGroupsDelaysAndDeadLettersWithoutReadingProperties(t *testing.T) {
	grouped := mortal
	grouped.MessageGroups = true
	for _, config := range []wire.Config{grouped, delayer} {
		r := newRig(t)
		r.steady.machine = queue.NewMachine(r.steady.store, noFormats{})
		r.steady.machine.SetLeading(true)
		r.raiseTo(feature.Safekeeping)
		r.create(config)
		r.put(published("grouped", inGroup("g"), amqp.Field{Name: "x-delay", Value: amqp.Int64(5)}))
		r.put(published("plain"))
		r.reject()
		r.reject()
		if r.advance(5); r.info(subject).Outbox != 2 {
			t.Fatalf("got %+v", r.info(subject))
		}
	}
}

func TestAnUnknownAnnotationSurvivesADeathAndABackup(t *testing.T) {
	m := published("m")
	m.Annotations = m.Annotations.With(900, []byte("from a later release"))
	r := newRigAt(t, feature.Safekeeping, mortal)
	r.put(m)
	r.reject()
	batch := r.export()
	if status := newRigAt(t, feature.First, mortal).restore(batch); status != wire.Unsupported {
		t.Fatalf("the first level answered %d", status)
	}
	restored := newRigAt(t, feature.Safekeeping, mortal)
	restored.restore(batch)
	if got := restored.fromOutbox(wire.Ack); !bytes.Equal(got.Annotations, m.Annotations) || !format.DiedOf(got, message.Rejected) {
		t.Fatalf("got %+v", got)
	}
}

func TestABackupOfAStreamAtTheSecondLevelIsRestoredAtTheFirst(t *testing.T) {
	r, old := newRigAt(t, feature.Safekeeping, wire.Config{Kind: wire.Stream}), newRigAt(t, feature.First, wire.Config{Kind: wire.Stream})
	m := published("m", inGroup("g"))
	r.put(m)
	if status := old.restore(r.export()); status != wire.OK || !bytes.Equal(old.browse()[0].Properties, m.Properties) {
		t.Fatalf("got status %d and %+v", status, old.browse())
	}
}

func TestAnImportRefusesMessagesThatNoExportWrites(t *testing.T) {
	for name, c := range map[string]struct {
		version uint64
		change  func(*message.Message)
	}{
		"the second level's encoding in the first version": {wire.FirstExportVersion, func(*message.Message) {}},
		"an unrendered annotation":                         {wire.ExportVersion, func(m *message.Message) { m.Annotations = m.Annotations.With(message.DelayServed, nil) }},
		"an unknown format":                                {wire.ExportVersion, func(m *message.Message) { m.Format = 200 }},
		"a negative delay":                                 {wire.ExportVersion, func(m *message.Message) { m.Delay = -1 }},
		"broken properties":                                {wire.ExportVersion, func(m *message.Message) { m.Properties = m.Properties[:3] }},
	} {
		m := published("m")
		c.change(m)
		batch := codec.Coder{Out: wire.StartExportBatch(wire.ExportLabel{Version: c.version})}
		(&wire.Exported{Span: 1, State: wire.Ready, Data: m.Append(nil, feature.Safekeeping)}).Code(&batch)
		if status := newRigAt(t, feature.Safekeeping, mortal).restore(batch.Out); status != wire.Unsupported {
			t.Errorf("%s got status %d", name, status)
		}
	}
}
