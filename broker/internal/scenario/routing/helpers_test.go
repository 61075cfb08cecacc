package routing_test

import (
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

// rig is a node with some queues, of both types so that routes span shards.
type rig struct {
	*brokertest.Node
	t      *testing.T
	ch     *amqp.Channel
	queues []string
}

func start(t *testing.T, queues ...string) *rig {
	t.Helper()
	r := &rig{Node: brokertest.Start(t), t: t, queues: queues}
	for i, name := range queues {
		if i%2 == 0 {
			r.Declare(name, brokertest.Classic())
		} else {
			r.Declare(name)
		}
	}
	r.ch = r.Channel()
	return r
}

func (r *rig) restart() {
	r.LosePower()
	r.Restart()
	r.ch = r.Channel()
}

func (r *rig) exchange(name, kind string, arguments amqp.Table) {
	r.t.Helper()
	brokertest.Must(r.t, r.ch.ExchangeDeclare(name, kind, true, false, false, false, arguments))
}

func (r *rig) bind(exchange, key, queue string, arguments amqp.Table) {
	r.t.Helper()
	brokertest.Must(r.t, r.ch.QueueBind(queue, key, exchange, false, arguments))
}

func (r *rig) link(source, key, destination string) {
	r.t.Helper()
	brokertest.Must(r.t, r.ch.ExchangeBind(destination, key, source, false, nil))
}

// reached publishes a message, and empties the queues, naming each once per copy.
func (r *rig) reached(exchange, key string, msg amqp.Publishing) (queues []string) {
	r.t.Helper()
	if !r.Publish(exchange, key, msg) {
		r.t.Fatal("the publish was nacked")
	}
	for _, name := range r.queues {
		copies, err := r.ch.QueuePurge(name, false)
		brokertest.Must(r.t, err)
		queues = append(queues, slices.Repeat([]string{name}, copies)...)
	}
	return queues
}

func (r *rig) wantRoute(exchange, key string, headers amqp.Table, want ...string) {
	r.t.Helper()
	if got := r.reached(exchange, key, amqp.Publishing{Headers: headers}); !slices.Equal(got, want) {
		r.t.Fatalf("key %q with headers %v through %q reached %q, want %q", key, headers, exchange, got, want)
	}
}

func (r *rig) wantExchange(name string, exists bool) {
	r.t.Helper()
	if err := r.Channel().ExchangeDeclarePassive(name, "", false, false, false, false, nil); exists {
		brokertest.Must(r.t, err)
	} else {
		wantRefusal(r.t, err, amqp.NotFound, "NOT_FOUND - no ")
	}
}

func (r *rig) define(file string) {
	r.t.Helper()
	_, err := r.Admin().Import(r.t.Context(), "/", []byte(file), false)
	brokertest.Must(r.t, err)
}

func wantRefusal(t *testing.T, err error, code int, text string) {
	t.Helper()
	if refusal := brokertest.WantCode(t, err, code); !strings.Contains(refusal.Reason, text) {
		t.Fatalf("refused with %q, want %q", refusal.Reason, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }
