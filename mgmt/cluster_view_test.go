package mgmt_test

import (
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestAnyNodeAnswersForTheClusterAlsoWithANodeDown(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		a, far := serve(t, c.Nodes[0]), c.Nodes[2]
		farName := `"` + far.Name + `"`
		far.Declare("classic", brokertest.Classic())
		far.Declare("quorum", brokertest.LedHere(), brokertest.Argument("x-single-active-consumer", true))
		far.PublishConfirmed("classic", "a")
		far.PublishConfirmed("quorum", "b", "c")
		conn := c.Nodes[1].Dial()
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		ch := must(conn.Channel())(t)
		brokertest.Must(t, ch.Qos(1, 0, false))
		brokertest.Receive(t, must(ch.Consume("quorum", "first", false, false, false, false, nil))(t))
		must(far.Channel().Consume("quorum", "second", false, false, false, false, nil))(t)

		a.get("queues?sort=messages").has("*.messages", "[1,2]", "*.messages_unacknowledged", "[0,1]", "0.node", farName)
		a.get("queues/%2F/quorum").has("single_active_consumer_tag", `"first"`, "consumers", "2", "online", a.get("nodes").at("*.name"))
		a.get("consumers?sort=consumer_tag").has("*.activity_status", `["single_active","waiting"]`)
		a.get("overview").has("queue_totals.messages", "3", "message_stats.publish", "3", "object_totals.consumers", "2", "uncounted_nodes", "absent")
		a.get("exchanges/%2F/amq.default").has("message_stats.publish_in", "3")
		a.want(200, "POST queues/%2F/classic/get", peekAll).has("*.payload", `["a"]`)
		a.get("health/checks/node-is-quorum-critical")
		a.want(204, "DELETE connections/"+url.PathEscape(conn.LocalAddr().String()+" -> "+conn.RemoteAddr().String()))
		equal(t, brokertest.Receive(t, closed).Code, 320)

		far.Kill()
		a.await("nodes", "*.running", "[true,true,false]")
		a.get("queues").has("*.state", `["down","running"]`, "*.messages", "[null,2]")
		a.get("overview").has("queue_totals.messages", "2", "uncounted_queues", "1", "uncounted_nodes", "["+farName+"]")
		a.want(503, "GET health/checks/node-is-quorum-critical").says(`"name":"quorum"`)
		a.want(503, "PUT nodes/"+far.Name+"/limits", `{"disk_free_limit":{"absolute":1}}`)
		a.scrape("/metrics").says("rabbitmq_unreachable_cluster_peers_count 1\n")

		c.Nodes[1].Kill()
		a.await("queues/%2F/quorum", "state", `"minority"`)
		a.get("queues/%2F/quorum").has("messages", "2")
		brokertest.Eventually(t, "the node is out of service", func() bool {
			return strings.Contains(a.do("GET health/checks/ready-to-serve-clients").body, "majority")
		})
	})
}
