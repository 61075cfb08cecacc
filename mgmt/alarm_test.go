package mgmt_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// blockedPublisher publishes a message during an alarm, and wants to be told why it must wait.
func blockedPublisher(t *testing.T, n *brokertest.Node, reason string) (*amqp.DeferredConfirmation, <-chan amqp.Blocking) {
	t.Helper()
	conn := n.Dial()
	notices := conn.NotifyBlocked(make(chan amqp.Blocking, 8))
	ch := must(conn.Channel())(t)
	brokertest.Must(t, ch.Confirm(false))
	confirm := must(ch.PublishWithDeferredConfirm("", "q", false, false, amqp.Publishing{Body: []byte("held")}))(t)
	equal(t, brokertest.Receive(t, notices), amqp.Blocking{Active: true, Reason: reason})
	return confirm, notices
}

func wantUnblocked(t *testing.T, confirm *amqp.DeferredConfirmation, notices <-chan amqp.Blocking) {
	t.Helper()
	equal(t, brokertest.Receive(t, notices).Active, false)
	brokertest.Eventually(t, "the held message is confirmed", confirm.Acked)
}

func TestAMemoryAlarmBlocksPublishersWhileConsumersGoOn(t *testing.T) {
	a := start(t)
	a.Declare("q")
	a.PublishConfirmed("q", "before")
	a.want(400, "PUT nodes/warren/limits", `{"vm_memory_high_watermark":{"relative":2}}`)
	a.want(204, "PUT nodes/warren/limits", `{"vm_memory_high_watermark":{"relative":0}}`)
	confirm, notices := blockedPublisher(t, a.Node, "low on memory")

	a.want(503, "GET health/checks/local-alarms").has("alarms", `[{"node":"warren","resource":"memory"}]`)
	a.get("nodes/warren").has("mem_alarm", "true", "mem_limit", "0", "disk_free_alarm", "false")
	a.scrape("/metrics").says("rabbitmq_alarms_memory_used_watermark 1\n")
	a.want(503, "POST exchanges/%2F/amq.default/publish", publishing("q", "refused")).says("low on memory")
	a.WantMessages("q", "before")

	a.want(204, "PUT nodes/warren/limits", `{"vm_memory_high_watermark":{"relative":1}}`)
	wantUnblocked(t, confirm, notices)
	a.WantMessages("q", "held")
}

func TestANodeThatStartsShortOfDiskBlocksUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	n := brokertest.Start(t)
	n.Declare("q")
	n.Disk.SetFreeSpace(200 << 20)
	n.Restart()
	confirm, notices := blockedPublisher(t, n, "low on disk")
	n.Disk.SetFreeSpace(10 << 30)
	wantUnblocked(t, confirm, notices)
}

func TestOneNodesAlarmBlocksTheClusterUntilItClearsOrThatNodeDies(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		a, short := serve(t, c.Nodes[0]), c.Nodes[2]
		a.Declare("q", brokertest.Classic())
		for _, relieve := range []func(){func() { short.Disk.SetFreeSpace(10 << 30) }, short.Kill} {
			short.Disk.SetFreeSpace(200 << 20)
			a.await("health/checks/alarms", "alarms", `[{"node":"`+short.Name+`","resource":"disk"}]`)
			a.get("health/checks/local-alarms")
			a.await("connections", "0.state", `"blocking"`)
			confirm, notices := blockedPublisher(t, a.Node, "low on disk")
			relieve()
			wantUnblocked(t, confirm, notices)
			a.await("connections", "0.state", `"running"`)
		}
	})
}

func TestAnAlarmHoldsATransactionsPublishesAndNotItsAcksAlone(t *testing.T) {
	a := start(t)
	a.Declare("q")
	a.PublishConfirmed("q", "before")
	conn := a.Dial()
	notices := conn.NotifyBlocked(make(chan amqp.Blocking, 8))
	publisher, consumer := must(conn.Channel())(t), a.Channel()
	brokertest.Must(t, publisher.Tx())
	brokertest.Must(t, consumer.Tx())
	brokertest.Must(t, publisher.Publish("", "q", false, false, amqp.Publishing{Body: []byte("staged")}))
	must(publisher.QueueDeclarePassive("q", true, false, false, false, nil))(t)
	a.want(204, "PUT nodes/warren/limits", `{"vm_memory_high_watermark":{"relative":0}}`)

	committed := make(chan error, 1)
	go func() { committed <- publisher.TxCommit() }()
	equal(t, brokertest.Receive(t, notices).Active, true)
	brokertest.Must(t, hold(t, consumer, "q").Ack(false))
	brokertest.Must(t, consumer.TxCommit())
	a.get("queues/%2F/q").has("messages", "0")

	a.want(204, "PUT nodes/warren/limits", `{"vm_memory_high_watermark":{"relative":1}}`)
	brokertest.Must(t, brokertest.Receive(t, committed))
	a.WantMessages("q", "staged")
}
