package protocol_test

import (
	"net"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

// smallBudget gives the node pools of about a megabyte. The alarm would measure the test's process.
func smallBudget(s *settings.Settings) {
	s.StatedMemory, s.MemoryWatermark = 32<<20, settings.Threshold{Bytes: 1 << 50}
}

func resources(t *testing.T, b *brokertest.Node) admin.Resources {
	return b.Admin().Nodes(t.Context())[0].Resources
}

func useOf(t *testing.T, b *brokertest.Node, kind budget.Kind) budget.Use {
	return resources(t, b).MemoryUses[kind]
}

func wantReleased(t *testing.T, b *brokertest.Node, kinds ...budget.Kind) {
	t.Helper()
	for _, kind := range kinds {
		brokertest.Eventually(t, useOf(t, b, kind).Kind+" is given back", func() bool { return useOf(t, b, kind).Used == 0 })
	}
}

func padded(prefix string, count, size int) []string {
	bodies := brokertest.Numbered(prefix, count)
	for i := range bodies {
		bodies[i] += strings.Repeat("x", size)
	}
	return bodies
}

func TestConsumerThatNeverAcksIsStoppedAndGoesOnInOrderAsItAcks(t *testing.T) {
	b := start(t, smallBudget)
	b.Declare("q", brokertest.Classic())
	b.Declare("other")
	bodies := brokertest.Numbered("m", 12_000)
	b.PublishConfirmed("q", bodies...)
	ch := b.Channel()
	deliveries, err := ch.Consume("q", "", false, false, false, false, nil)
	brokertest.Must(t, err)
	brokertest.Eventually(t, "the consumer is slowed", func() bool {
		return resources(t, b).SlowedConnections == 1 && b.Depth("q") > len(bodies)/3
	})
	b.PublishConfirmed("other", "passes")
	b.WantMessages("other", "passes")

	for i, want := range bodies {
		d := brokertest.Receive(t, deliveries)
		if string(d.Body) != want || d.Redelivered {
			t.Fatalf("delivery %d is %q, redelivered %v", i, d.Body, d.Redelivered)
		}
		if i%1000 == 999 {
			brokertest.Must(t, d.Ack(true))
		}
	}
	brokertest.Must(t, ch.Close())
	wantReleased(t, b, budget.Unacked, budget.Deliveries)
}

func TestGetBeyondTheBudgetIsRefusedAndNeverToldThatTheQueueIsEmpty(t *testing.T) {
	var pool *budget.Pool
	b := start(t, smallBudget, func(s *settings.Settings) { pool = s.Budget.Pool(budget.Unacked) })
	b.Declare("q", brokertest.Classic())
	b.PublishConfirmed("q", brokertest.Numbered("m", 100)...)
	pool.Add(pool.Limit()) // Others hold all of it.
	ch := b.Channel()
	get := func() {
		_, ok, err := ch.Get("q", false)
		brokertest.Must(t, err)
		equal(t, "got a message", ok, true)
	}
	for range 32 {
		get()
	}
	brokertest.Must(t, ch.Ack(1, false))
	get()
	_, _, err := ch.Get("q", false)
	brokertest.WantCode(t, err, 406)
	b.WantDepth("q", 99)
}

func TestUnreadConsumersLeaveRoomForOthersAndLoseNothing(t *testing.T) {
	for _, kind := range []string{"classic", "stream"} {
		t.Run(kind, func(t *testing.T) {
			b := start(t, smallBudget)
			b.Declare("other")
			bodies := padded("m", 2, 5<<20)
			var stuck []*raw
			for _, queue := range brokertest.Numbered("q", 2) {
				b.Declare(queue, brokertest.Argument("x-queue-type", kind))
				c := connect(t, b)
				c.qos(10, false)
				c.consume(queue, "c")
				b.PublishConfirmed(queue, bodies...)
				stuck = append(stuck, c)
			}
			brokertest.Eventually(t, "both are slowed, and hold little", func() bool {
				deliveries, reads := useOf(t, b, budget.Deliveries), useOf(t, b, budget.StreamReads)
				return deliveries.Used < deliveries.Limit/2 && reads.Used < reads.Limit/2
			})
			b.PublishConfirmed("other", bodies[0])
			b.WantMessages("other", bodies[0])
			for _, c := range stuck {
				c.wantDeliveries(bodies...)
			}
			wantReleased(t, b, budget.Deliveries, budget.Unconfirmed, budget.Reloaded)
		})
	}
}

func TestHalfSentMessagesAndOpenTransactionsHoldUpNobodyAndCanBeFinished(t *testing.T) {
	var connections *budget.Pool
	b := start(t, smallBudget, func(s *settings.Settings) { connections = s.Budget.Pool(budget.Connections) })
	connections.Add(connections.Limit()) // So that frames are read in pieces too.
	b.Declare("q", brokertest.Classic())
	large, small := padded("large", 1, 2<<20)[0], padded("small", 300, 4<<10)
	whole := message{key: "q", body: large}.frames(1, 128<<10)
	half, tx := connect(t, b), connect(t, b)
	half.write(whole[:len(whole)/2])
	call[*amqp.TxSelectOK](tx, &amqp.TxSelect{})
	for _, body := range small {
		tx.write(message{key: "q", body: body}.frames(1, 128<<10))
	}
	tx.write(whole)
	tx.wantDepth("q", 0)
	if use := useOf(t, b, budget.Unfinished); use.Used > use.Limit {
		t.Fatalf("unfinished messages take %d bytes of %d", use.Used, use.Limit)
	}
	b.PublishConfirmed("q", large)
	b.WantMessages("q", large)

	call[*amqp.TxCommitOK](tx, &amqp.TxCommit{})
	half.write(whole[len(whole)/2:])
	b.WantMessages("q", append(small, large, large)...)
	wantReleased(t, b, budget.Unfinished, budget.Reloaded)
}

func TestClientsBeyondTheLimitOnOpenFilesAreRefusedAndStorageGoesOn(t *testing.T) {
	b := start(t, func(s *settings.Settings) { s.StatedOpenFiles = 100 })
	b.Declare("q")
	address, limit := b.Dial().RemoteAddr().String(), resources(t, b).SocketsLimit
	var idle []net.Conn
	for range limit + 8 { // Two connections are open already.
		socket, err := net.Dial("tcp", address)
		brokertest.Must(t, err)
		idle = append(idle, socket)
	}
	brokertest.Eventually(t, "ten are refused", func() bool { return resources(t, b).SocketsRefused == 10 })
	equal(t, "log lines", strings.Count(b.Log(), "Refusing clients"), 1)
	b.PublishConfirmed("q", "passes")
	for _, socket := range idle {
		brokertest.Must(t, socket.Close())
	}
	b.WantMessages("q", "passes")
}

func TestNodeWithTooFewDescriptorsSaysHowManyItNeeds(t *testing.T) {
	err := brokertest.New(t, func(s *settings.Settings) { s.StatedOpenFiles = 64 }).TryStart()
	if err == nil || !strings.Contains(err.Error(), "needs at least 84") {
		t.Fatalf("the start ended with %v", err)
	}
}
