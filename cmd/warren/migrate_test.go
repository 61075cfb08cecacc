package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/brokertest"
	"github.com/warrenmq/warren/queue"
)

func (m managed) asSource() string {
	return "migrate --messages --from " + m.api + " --from-amqp " + m.URL()
}

// watched returns the node behind a proxy that calls after once Warren has stored the nth
// batch of messages. If that returns an error, the answer is lost.
func (m managed) watched(nth int32, after func() error) managed {
	u, err := url.Parse(m.api)
	brokertest.Must(m.t, err)
	var batches atomic.Int32
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(u) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		ModifyResponse: func(r *http.Response) error {
			// An empty parcel only asks whether the queue is there.
			if strings.HasSuffix(r.Request.URL.Path, "/import") && r.Request.ContentLength > 40 && batches.Add(1) == nth {
				return after()
			}
			return nil
		},
	})
	m.t.Cleanup(proxy.Close)
	m.api = strings.Replace(proxy.URL, "//", "//guest:guest@", 1)
	return m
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
	to.Declare("stream", brokertest.Stream())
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
	for _, d := range to.WantMessages("q", bodies...) {
		if d.Redelivered {
			t.Fatalf("%s was given back to the source", d.Body)
		}
	}
}

func TestALostConfirmFlagsAQueuesRepeatsAndRepeatsNothingInAStream(t *testing.T) {
	bodies := brokertest.Numbered("message", 1500)
	for _, kind := range []string{"quorum", "stream"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			from, to := startManaged(t), startManaged(t)
			from.Declare("q", brokertest.Argument("x-queue-type", kind))
			from.PublishConfirmed("q", bodies...)
			to.watched(2, func() error { return errors.New("lost") }).refuses(from.asSource(), "1 queues failed")
			to.says(from.asSource())

			seen := map[string]bool{}
			query := admin.BrowseQuery{States: queue.Ready, Limit: 2 * len(bodies), Truncate: 100}
			page, err := to.Admin().Browse(t.Context(), admin.Actor{Local: true}, admin.Ref{VHost: "/", Name: "q"}, query)
			brokertest.Must(t, err)
			for _, m := range page.Items {
				if seen[string(m.Body)] && !m.Redelivered || kind == "stream" && bodies[m.ID] != string(m.Body) {
					t.Fatalf("%s is an unflagged repeat, or has moved to %d", m.Body, m.ID)
				}
				seen[string(m.Body)] = true
			}
			if len(seen) != len(bodies) {
				t.Fatalf("%d messages arrived", len(seen))
			}
		})
	}
}
