package native_test

import (
	"net"
	"slices"
	"testing"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// homes returns a stream's nodes as the metadata gives them, the leader first,
// once there are that many.
func homes(t *testing.T, c *brokertest.Cluster, ask client, name string, count int) (nodes []*brokertest.Node) {
	t.Helper()
	brokertest.Eventually(t, "the metadata names the nodes", func() bool {
		meta, err := ask.StreamMetaData(name)
		if err != nil || len(meta.Replicas) != count-1 {
			return false
		}
		for _, broker := range append([]*stream.Broker{meta.Leader}, meta.Replicas...) {
			nodes = append(nodes, c.Nodes[slices.IndexFunc(c.Nodes, func(n *brokertest.Node) bool {
				return n.Broker != nil && addressOf(t, n, "stream") == net.JoinHostPort(broker.Host, broker.Port)
			})])
		}
		return true
	})
	return nodes
}

func TestANamedProducerResendsAfterAFailoverAndEachMessageIsStoredOnce(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, listening)
	before := connect(t, c.Nodes[0], "events")
	named := stream.NewProducerOptions().SetProducerName("shop")
	before.producer("events", nil).publish("start")
	nodes := homes(t, c, before, "events", 3)
	bodies := brokertest.Numbered("m", 600)
	sendFrom := func(p producer, from, to int) {
		for i := from; i < to; i++ {
			m := amqp.NewMessage([]byte(bodies[i]))
			m.SetPublishingId(int64(i + 1))
			must(t, p.Send(m))
		}
	}
	p := before.producer("events", named)
	sendFrom(p, 0, 400)
	for range 200 {
		same(t, "confirmed", brokertest.Receive(t, p.confirms).IsConfirmed(), true)
	}

	nodes[0].LosePower()

	after := connect(t, nodes[1])
	homes(t, c, after, "events", 2)
	p = after.producer("events", named)
	sendFrom(p, 200, 600)
	for range 400 {
		same(t, "confirmed", brokertest.Receive(t, p.confirms).IsConfirmed(), true)
	}
	after.read("events", from().Offset(1)).want(t, 1, bodies...)
}

func TestClientsOfOtherNodesCarryOnThroughAFailover(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, listening)
	ask := connect(t, c.Nodes[0], "s")
	c.Nodes[0].PublishConfirmed("s", "start")
	nodes := homes(t, c, ask, "s", 3)
	writer, active, standby := opened(t, nodes[1]), opened(t, nodes[2]), opened(t, nodes[1])
	writer.expect(ok, declarePublisher, uint8(0), "", "s")
	active.subscribeAlone(0, "s", "app")
	active.wantUpdate(0, 1)(absolute, uint64(1))
	active.send(credit, uint8(0), uint16(1000))
	standby.subscribeAlone(0, "s", "app")

	bodies := brokertest.Numbered("m", 300)
	for i, body := range bodies {
		if writer.write(publishFrame(0, uint64(i), body)); i == 150 {
			nodes[0].Kill()
		}
	}
	writer.wantConfirms(0, 0, len(bodies))
	active.wantMessages(1, bodies...)
	standby.wantQuiet("s")
	active.expect(ok, unsubscribe, uint8(0))
	standby.wantUpdate(0, 1)
}

func TestTheStandbyTakesOverFromAConsumerWhoseNodeIsCutOff(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3, listening)
		active, standby := opened(t, c.Nodes[0], "s"), opened(t, c.Nodes[1])
		active.subscribeAlone(0, "s", "app")
		active.wantUpdate(0, 1)(first)
		standby.subscribeAlone(0, "s", "app")
		c.Isolate(c.Nodes[0])
		active.wantClose(ok)
		standby.wantUpdate(0, 1)
		dial(t, c.Nodes[0]).tuned("guest", 0, 0).expect(vhostRefused, open, "/")
	})
}

func TestANodeWithoutAReplicaServesAStreamUntilItsOnlyMemberIsGone(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3, listening)
		opened(t, c.Nodes[0]).expect(ok, create, "s", pairs{"initial-cluster-size", "1", "queue-leader-locator", "client-local"})
		r, reader := opened(t, c.Nodes[1]), opened(t, c.Nodes[2])
		r.expect(ok, declarePublisher, uint8(0), "shop", "s")
		r.publish(0, 1, "a")
		reader.expect(ok, subscribe, uint8(0), "s", first, uint16(10))
		reader.wantMessages(0, "a")

		c.Nodes[0].Kill()
		r.send(metadata, 5, []string{"s"})
		answer := r.receive(metadata | response)
		same(t, "metadata", answer[len(answer)-11:], encode(nil, "s", unavailable, uint16(0xffff), 0))
		r.write(publishFrame(0, 2, "b"))
		r.want(metadataUpdate, unavailable, "s") // Neither confirmed nor refused.
	})
}
