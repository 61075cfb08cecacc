package main

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func (m managed) asSource() string {
	return "migrate --messages --from " + m.api + " --from-amqp " + m.URL()
}

func TestMigrateCopiesDefinitionsAndMovesMessagesAsTheyWere(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	from.Declare("classic", brokertest.Classic())
	from.Declare("quorum")
	brokertest.Must(t, from.Channel().QueueBind("quorum", "order.*", "amq.topic", false, nil))
	from.PublishConfirmed("classic", "one", strings.Repeat("x", 3<<20))
	from.Publish("amq.topic", "order.paid", amqp.Publishing{Body: []byte("paid"), UserId: "guest", Priority: 7, Headers: amqp.Table{"n": int16(3)}})
	d, _, err := from.Channel().Get("quorum", false)
	brokertest.Must(t, errors.Join(err, d.Reject(true)))
	from.WantDepth("quorum", 1)

	to.says(from.asSource()+" --dry-run", `Would move 2 messages of "classic"`, "queues 2", "nothing was changed")
	if _, err := to.Admin().Queue(t.Context(), admin.Ref{VHost: "/", Name: "classic"}, admin.History{}); !errors.Is(err, admin.ErrNotFound) {
		t.Fatalf("a dry run made a queue: %v", err)
	}
	to.says("migrate --from "+from.api, "bindings 1")
	to.WantEmpty("classic")
	to.says(from.asSource(), `Moved 2 messages of "classic"`, "In all, 3 messages")
	to.says(from.asSource(), "In all, 0 messages")
	from.WantEmpty("classic")
	to.WantMessages("classic", "one", strings.Repeat("x", 3<<20))
	d = to.Get("quorum")
	if d.Exchange != "amq.topic" || d.RoutingKey != "order.paid" || d.Priority != 7 || d.UserId != "guest" || !d.Redelivered ||
		d.Headers["n"] != int16(3) || d.Headers["x-delivery-count"] != int64(1) {
		t.Fatalf("got %+v", d)
	}
	to.refuses("migrate --from localhost", "--from must look like")
	to.refuses("migrate --messages --from "+from.api, "--from-amqp must look like")
	to.refuses(strings.Replace(from.asSource(), "amqp://guest:guest", "amqp://guest:wrong", 1), "ACCESS_REFUSED", "2 queues failed")
	to.refuses(strings.Replace(from.asSource(), "--messages", "--messages --from-stream localhost", 1), "--from-stream must look like")
	to.refuses(to.asSource(), "leads to the Warren")
}

func TestMigrateGoesOnWhenItHasReplacedItsOwnPassword(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	from.Declare("q")
	from.PublishConfirmed("q", "m")
	_, err := from.Admin().Import(t.Context(), "", []byte(`{"users":[{"name":"guest","password":"other","tags":"administrator"}]}`), false)
	brokertest.Must(t, err)
	to.says(strings.ReplaceAll(from.asSource(), ":guest@", ":other@"), `going on as "guest"`, "Moved 1 messages")
}

func TestAnInterruptedMigrationRepeatsNothing(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	bodies := brokertest.Numbered("message", 5000)
	from.Declare("q")
	from.PublishConfirmed("q", bodies...)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	out, _ := to.watched(2, func() error { interrupt(); return nil }).try(ctx, strings.Fields(from.asSource())...)
	if !strings.Contains(out, "interrupted") || from.Depth("q") == 0 || from.Depth("q")+to.Depth("q") != len(bodies) {
		t.Fatalf("%d at the source and %d in Warren after: %s", from.Depth("q"), to.Depth("q"), out)
	}
	to.says(from.asSource())
	wantFresh(t, to.WantMessages("q", bodies...))
}

func TestALostConfirmFlagsAQueuesRepeatsAndRepeatsNothingInAStream(t *testing.T) {
	bodies := brokertest.Numbered("message", 1500)
	for _, kind := range []string{"classic", "quorum", "stream"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			from, to := startManaged(t), startManaged(t)
			from.Declare("q", brokertest.Argument("x-queue-type", kind))
			from.PublishConfirmed("q", bodies...)
			to.watched(1, func() error { return errors.New("lost") }).refuses(from.asSource(), "1 queues failed")
			to.says(from.asSource())

			wantAll(t, to.browse("/", "q"), bodies)
			if got := to.bodies("q"); kind == "stream" && !slices.Equal(got, bodies) {
				t.Fatalf("the stream has %d messages", len(got))
			}
		})
	}
}

func TestMigrateEvictsNothingAndLeavesWhatDoesNotFit(t *testing.T) {
	ours, theirs := brokertest.Numbered("ours", 8), []string{"a1", "a2", "a3", "a4", "a5", "a6", "a7", "a8"}
	for name, limit := range map[string][]brokertest.Arg{
		"drop-head":      {brokertest.MaxLength(10)},
		"reject-publish": {brokertest.MaxLength(10), brokertest.Argument("x-overflow", "reject-publish")},
		"classic":        {brokertest.MaxLength(10), brokertest.Classic()},
		"bytes":          {brokertest.Argument("x-max-length-bytes", len(strings.Join(ours, ""))+5)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := startManaged(t), startManaged(t)
			from.Declare("q", limit...)
			to.Declare("q", limit...)
			from.PublishConfirmed("q", theirs...)
			to.PublishConfirmed("q", ours...)
			for range 2 {
				to.refuses(from.asSource(), "no room for more, 6 ready")
			}
			to.WantMessages("q", slices.Concat(ours, theirs[:2])...)
			to.WantEmpty("q")
			to.says(from.asSource())
			wantFresh(t, to.WantMessages("q", theirs[2:]...))
		})
	}
}

func TestAMessageThatTurnsOutNotToFitGoesBack(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	from.Declare("q", brokertest.Argument("x-delivery-limit", 0))
	to.Declare("q", brokertest.Argument("x-max-length-bytes", 50))
	large := strings.Repeat("x", 50)
	from.PublishConfirmed("q", "a", "b", large, "c")
	to.refuses(from.asSource(), "no room")
	to.WantMessages("q", "a", "b")
	to.refuses(from.asSource(), "no room")
	to.WantMessages("q", large)
	to.says(from.asSource())
	to.WantMessages("q", "c")
}

func TestMigrateKeepsAnAutoDeleteQueueAndTakesAMessageOfAnySize(t *testing.T) {
	from, to := startManaged(t, func(s *settings.Settings) { s.Protocol.MaxMessageSize = 32 << 20 }), startManaged(t)
	_, err := from.Channel().QueueDeclare("q", true, true, false, false, nil)
	brokertest.Must(t, err)
	bodies := append([]string{strings.Repeat("x", 25<<20)}, brokertest.Numbered("m", 100)...)
	from.PublishConfirmed("q", bodies...)
	to.says(from.asSource()+" --dry-run", "is auto-delete")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, _ = to.watched(1, func() error { interrupt(); return nil }).try(ctx, strings.Fields(from.asSource())...)
	from.WantDepth("q", 100)
	to.says(from.asSource())
	from.WantEmpty("q")
	if got := to.browse("/", "q"); got[0].Size != len(bodies[0]) || !slices.Equal(bodiesOf(got[1:]), bodies[1:]) {
		t.Fatalf("Warren has %d messages, the first of %d bytes", len(got), got[0].Size)
	}
}

func TestMigrateRefusesAQueueThatWouldNotKeepTheMessages(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	to.Declare("stream", brokertest.Stream())
	to.Declare("instant", brokertest.TTL(0))
	_, err := to.Channel().QueueDeclare("transient", false, false, false, false, nil)
	brokertest.Must(t, err)
	for _, name := range []string{"stream", "instant", "transient"} {
		from.Declare(name)
		from.PublishConfirmed(name, "one", "two")
	}
	to.refuses(from.asSource(), "3 queues failed", "another type", "TTL of 0", "transient or auto-delete")
	for _, name := range []string{"stream", "instant", "transient"} {
		wantFresh(t, from.WantMessages(name, "one", "two"))
	}
}

func TestMigrateFailsWhileTheSourceHasMessagesThatItCannotReach(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	from.Declare("q")
	from.PublishConfirmed("q", "held", "ready")
	held, _, err := from.Channel().Get("q", false)
	brokertest.Must(t, err)
	to.says(from.asSource()+" --dry-run", "1 held by consumers")
	to.refuses(from.asSource(), `Remaining: "q" in vhost "/": 1 held by consumers`)
	brokertest.Must(t, held.Nack(false, true))
	from.WantDepth("q", 1)
	to.says(from.asSource())
	to.WantMessages("q", "ready", "held")

	_, err = from.Channel().QueueDeclare("private", false, false, true, false, nil)
	brokertest.Must(t, err)
	from.PublishConfirmed("private", "m")
	to.refuses(from.asSource(), `Remaining: "private" in vhost "/": 1 ready`)
}

func TestAQueueWithAnExpiryLastsThroughItsMove(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	from.Declare("q", brokertest.Argument("x-expires", time.Hour.Milliseconds()))
	bodies := brokertest.Numbered("m", 100)
	from.PublishConfirmed("q", bodies...)
	slow := to.behind(func(_ *http.Request, answered bool) error {
		if answered {
			to.Clock.Advance(10 * time.Minute)
		}
		return nil
	})
	slow.says(from.asSource(), "unused for 1h0m0s")
	to.Clock.Advance(45 * time.Minute)
	to.WantMessages("q", bodies...)
}

func TestMigrateRemovesTheDefaultUserOnlyIfItIsUntouched(t *testing.T) {
	from := startManaged(t, func(s *settings.Settings) { s.FirstBoot.User, s.FirstBoot.Password = "admin", "secret" })
	line := "migrate --from " + strings.Replace(from.api, "guest:guest", "admin:secret", 1)
	to := startManaged(t)
	to.says(line+" --dry-run", "default user 'guest' goes")
	to.says(line, "default user 'guest' goes")
	_, err := amqp.Dial(to.URL())
	brokertest.WantCode(t, err, amqp.AccessRefused)

	changed := startManaged(t, func(s *settings.Settings) { s.FirstBoot.Password = "changed" })
	changed.api = strings.Replace(changed.api, ":guest@", ":changed@", 1)
	changed.says(line)
	changed.Declare("still-mine")
}

func TestMigrateWarnsThatHashedKeysChangeQueue(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	brokertest.Must(t, from.Channel().ExchangeDeclare("spread", "x-consistent-hash", true, false, false, false, nil))
	to.says("migrate --dry-run --from "+from.api, `exchange "spread"`, "keys will change queue")
}

func TestAStreamIsCopiedOnceAndARecreatedOneIsNoticed(t *testing.T) {
	for protocol, options := range map[string][]brokertest.Option{"amqp": nil, "stream": {withStreamPort}} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			from, to := startManaged(t, options...), startManaged(t)
			want := []string{"old-1", "old-2"}
			from.Declare("s", brokertest.Stream())
			from.PublishConfirmed("s", want...)
			to.says(from.asSource(), "Copied 2 messages")
			// The first is as long as what was copied, and the second shorter.
			for _, fresh := range [][]string{{"new-1", "new-2"}, {"newer"}} {
				_, err := from.Channel().QueueDelete("s", false, false, false)
				brokertest.Must(t, err)
				from.Declare("s", brokertest.Stream())
				from.PublishConfirmed("s", fresh...)
				to.says(from.asSource(), "is another stream", "have other offsets")
				want = append(want, fresh...)
			}
			from.PublishConfirmed("s", "last")
			if out := to.says(from.asSource(), "Copied 1 messages"); strings.Contains(out, "another stream") {
				t.Fatal(out)
			}
			if got := to.bodies("s"); !slices.Equal(got, append(want, "last")) {
				t.Fatalf("the stream has %q", got)
			}
		})
	}
}

func TestMigrateSaysWhatRetentionRemovedBetweenTwoRuns(t *testing.T) {
	from, to := startManaged(t, withStreamPort), startManaged(t)
	from.Declare("s", brokertest.Stream(), brokertest.Argument("x-max-length-bytes", 3000), brokertest.Argument("x-stream-max-segment-size-bytes", 1000))
	from.PublishConfirmed("s", "first")
	to.says(from.asSource())
	from.PublishConfirmed("s", brokertest.Numbered(strings.Repeat("x", 1000), 10)...)
	to.refuses(from.asSource(), "retention removed 8 offsets", "Copied 2 messages")
	to.says(from.asSource(), "In all, 0 messages")
}

func TestMessagesThatWaitInADelayedExchangeFailARun(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	brokertest.Must(t, from.Channel().ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	to.says(from.asSource(), "cannot be read")
	from.api = proxyTo(t, from.api, passAll, func(r *http.Response) error {
		if !strings.HasSuffix(r.Request.URL.Path, "/later") {
			return nil
		}
		return replaceBody(r, []byte(`{"messages_delayed":3}`))
	})
	to.refuses(from.asSource(), `Remaining: exchange "later" in vhost "/": 3 not yet due`)
}

func TestAQueueThatIsDeletedInWarrenDuringItsMoveLeavesTheRestAtTheSource(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	from.Declare("q", brokertest.Argument("x-delivery-limit", 0))
	bodies := brokertest.Numbered("m", 20)
	from.PublishConfirmed("q", bodies...)
	ch := to.Channel()
	to.watched(1, func() error {
		_, err := ch.QueueDelete("q", false, false, false)
		return err
	}).refuses(from.asSource(), "no such queue in Warren")
	brokertest.Eventually(t, "a run has moved the rest", func() bool {
		_, err := to.try(t.Context(), strings.Fields(from.asSource())...)
		return err == nil
	})
	wantAll(t, to.browse("/", "q"), bodies[1:])
}

func TestAStreamThatIsWrittenToAfterItsTurnFailsARun(t *testing.T) {
	from, to := startManaged(t, withStreamPort), startManaged(t)
	from.Declare("early", brokertest.Stream())
	from.Declare("late")
	from.PublishConfirmed("early", "one")
	from.PublishConfirmed("late", "m")
	busy := to.watched(2, func() error { from.PublishConfirmed("early", "two"); return nil })
	busy.refuses(from.asSource(), "still being written to")
	to.says(from.asSource(), "Copied 1 messages")
}
