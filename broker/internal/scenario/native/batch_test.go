package native_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/brokertest"
)

func padded(prefix string, count, size int) []string {
	bodies := brokertest.Numbered(prefix, count)
	for i := range bodies {
		bodies[i] += strings.Repeat(".", size)
	}
	return bodies
}

// publishBatch sends the bodies as one gzip batch, through publisher 0.
func (r *raw) publishBatch(id uint64, bodies []string) {
	r.t.Helper()
	var plain []byte
	for _, body := range bodies {
		plain = streamentry.AppendMessage(plain, encode([]byte{0, 0x53, 0x75, 0xb0}, len(body), []byte(body)))
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(plain)
	must(r.t, err)
	must(r.t, w.Close())
	r.send(publish, uint8(0), 1, id, uint8(0x90), uint16(len(bodies)), len(plain), packed.Len(), packed.Bytes())
	r.wantConfirms(0, id, 1)
}

func batchPublisher(t *testing.T, n *brokertest.Node, arguments ...brokertest.Arg) *raw {
	n.Declare("events", append(arguments, brokertest.Stream())...)
	r := opened(t, n)
	r.expect(ok, declarePublisher, uint8(0), "", "events")
	return r
}

// readFromFirst joins a group, unless its name is empty.
func readFromFirst(t *testing.T, n *brokertest.Node, group string, prefetch int) <-chan amqp091.Delivery {
	t.Helper()
	ch, arguments := n.Channel(), amqp091.Table{"x-stream-offset": "first"}
	if group != "" {
		arguments["x-stream-group"] = group
	}
	must(t, ch.Qos(prefetch, 0, false))
	deliveries, err := ch.Consume("events", "", false, false, false, false, arguments)
	must(t, err)
	return deliveries
}

func wantAcked(t *testing.T, deliveries <-chan amqp091.Delivery, offset int, bodies []string) {
	t.Helper()
	for i, body := range bodies {
		d := brokertest.Receive(t, deliveries)
		same(t, "delivery", []any{d.Headers["x-stream-offset"], string(d.Body)}, []any{int64(offset + i), body})
		must(t, d.Ack(false))
	}
}

func expansions(n *brokertest.Node) uint64 { return n.Admin().Metrics().BatchesExpanded }

func TestGroupsReadersAndBrowsingShareOneExpansion(t *testing.T) {
	t.Parallel()
	b := start(t)
	bodies := padded("m", 100, 8000) // Several windows' worth.
	batchPublisher(t, b).publishBatch(1, bodies)
	var readers []<-chan amqp091.Delivery
	for i := range 5 {
		readers = append(readers, readFromFirst(t, b, fmt.Sprint("group-", i), 100), readFromFirst(t, b, "", 10))
	}
	for _, deliveries := range readers {
		wantAcked(t, deliveries, 0, bodies)
	}
	b.PublishConfirmed("events", "m-plain")
	var found []string
	for query, more := (admin.BrowseQuery{States: wire.Ready, Limit: 7, Truncate: 9000, Contains: []byte("m")}), true; more; {
		page, err := b.Admin().Browse(t.Context(), admin.Actor{Local: true}, admin.Ref{VHost: "/", Name: "events"}, query)
		must(t, err)
		for _, item := range page.Items {
			found = append(found, string(item.Body))
		}
		query.From, more = page.Next, page.More
	}
	same(t, "browsed", found, append(bodies, "m-plain"))
	same(t, "expansions", expansions(b), uint64(1))
}

func TestAGroupKeepsOrderAndRedeliversAcrossBatchesAndPlainMessages(t *testing.T) {
	t.Parallel()
	b := start(t)
	p, bodies := batchPublisher(t, b), padded("m", 7, 200_000)
	p.publishBatch(1, bodies[:3])
	b.PublishConfirmed("events", bodies[3])
	p.publishBatch(2, bodies[4:])

	deliveries := readFromFirst(t, b, "billing", 10)
	returned := brokertest.Receive(t, deliveries)
	wantAcked(t, deliveries, 1, bodies[1:])
	must(t, returned.Reject(true))
	again := brokertest.Receive(t, deliveries)
	same(t, "redelivery", []any{again.Redelivered, string(again.Body)}, []any{true, bodies[0]})
}

func TestAMemberGetsBatchesOnANodeWithoutAReplicaAndThroughAFailover(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 4, listening)
	p, bodies := batchPublisher(t, c.Nodes[0], brokertest.LedHere()), padded("m", 60, 100)
	for i := range 6 {
		p.publishBatch(uint64(i+1), bodies[10*i:][:10])
	}
	leader := c.Leader("events")
	var readers []<-chan amqp091.Delivery
	for _, n := range c.Others(leader) {
		readers = append(readers, readFromFirst(t, n, n.Name, 5))
		wantAcked(t, readers[len(readers)-1], 0, bodies[:15])
	}
	leader.Kill()
	for _, deliveries := range readers {
		wantAcked(t, deliveries, 15, bodies[15:])
	}
}

func TestAMemberReadsOnWithinABatchWhenTheLevelRises(t *testing.T) {
	t.Parallel()
	c, upgrade := brokertest.StartMixedCluster(t, listening)
	n, bodies := c.Nodes[0], padded("m", 40, 30_000)
	batchPublisher(t, n).publishBatch(1, bodies)
	deliveries := readFromFirst(t, n, "billing", 5)
	wantAcked(t, deliveries, 0, bodies[:10])
	same(t, "expansions outside the machine", expansions(n), uint64(0))
	upgrade()
	wantAcked(t, deliveries, 10, bodies[10:])
	same(t, "expansions after the upgrade", expansions(n), uint64(1))
}
