//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/streamwire"
)

const smallNode = 256 << 20

// neverAcking lets eight consumers without a prefetch take what they can of a deep backlog.
func neverAcking(t *trial) {
	n, count := t.startNodes(1, capped(smallNode))[0], t.sized(4_000_000)
	for _, kind := range []string{"classic", "quorum"} {
		c := n.connect()
		c.declare(kind, amqp.Table{"x-queue-type": kind})
		n.flood("", kind, message(16, nil), count).wait()
		var hoarders []*client
		for range 8 {
			hoarder := n.connect()
			hoarders = append(hoarders, hoarder)
			go func(deliveries <-chan amqp.Delivery) {
				for range deliveries {
				}
			}(hoarder.consume(kind, 0))
		}
		left := c.awaitSteady(kind)
		t.report(kind+": they hold", "%d of %d", count-left, count)
		n.passTraffic(kind+"-beside", 100, 20_000)
		for _, hoarder := range hoarders {
			t.must(hoarder.conn.Close())
		}
		t.want("messages after they left", c.awaitSteady(kind), count)
		t.reportMemory("after " + kind)
	}
}

// awaitSteady returns a queue's depth once that has stopped changing.
func (c *client) awaitSteady(queue string) int {
	for before := -1; ; time.Sleep(500 * time.Millisecond) {
		depth := c.depth(queue)
		if depth == before {
			return depth
		}
		before = depth
	}
}

// passTraffic shows that other publishers and consumers still work.
func (n *node) passTraffic(queue string, size, count int) {
	c := n.connect()
	c.declare(queue, nil)
	n.timed(fmt.Sprintf("  others pass %d of %d B", count, size), func() {
		delivered := c.drain(queue, 100)
		n.flood("", queue, message(size, nil), count).wait()
		n.await(delivered, count)
	})
	n.must(c.conn.Close())
}

func largePublishersOnOne(t *trial)   { largePublishers(t, 1) }
func largePublishersOnThree(t *trial) { largePublishers(t, 3) }

// largePublishers sends sixty messages of the largest size at once, and then consumes them.
func largePublishers(t *trial, size int) {
	nodes, count, m := t.startNodes(size, capped(smallNode)), t.sized(60), message(16<<20, nil)
	c := nodes[0].connect()
	c.declare("large", nil)
	t.timed(fmt.Sprintf("confirm %d of 16 MiB at once", count), func() {
		var all sync.WaitGroup
		for i := range count {
			publisher := nodes[i%size].connect()
			all.Go(func() { publisher.publish("", "large", m) })
		}
		all.Wait()
	})
	t.want("messages", c.depth("large"), count)
	t.reportMemory("after publishing")
	t.timed("consume them", func() { t.await(nodes[size-1].connect().drain("large", 4), count) })
	t.reportMemory("at the end")
}

// unread starts 400 consumers of 1 MiB messages whose sockets are never read, in several ways.
func unread(t *trial) {
	n, count := t.startNodes(1, capped(smallNode))[0], t.sized(400)
	c := n.connect()
	c.declare("stream", amqp.Table{"x-queue-type": "stream"})
	c.declare("queue", amqp.Table{"x-queue-type": "classic"})
	n.flood("", "stream", message(1<<20, nil), 20).wait()
	n.flood("", "queue", message(1<<20, nil), count).wait()
	for _, perConnection := range []int{count, 1} {
		for _, from := range []string{"stream", "queue", "stream protocol"} {
			var sockets []net.Conn
			for left := count; left > 0; {
				some := min(left, perConnection)
				if from == "stream protocol" {
					some = min(some, 200) // A connection has 256 subscription ids.
					sockets = append(sockets, n.subscribeUnread("stream", some))
				} else {
					sockets = append(sockets, n.consumeUnread(from, some))
				}
				left -= some
			}
			time.Sleep(time.Second)
			n.passTraffic(fmt.Sprint("beside ", from, perConnection), 1<<20, 10)
			t.reportMemory(fmt.Sprintf("%s on %d", from, len(sockets)))
			for _, socket := range sockets {
				t.must(socket.Close())
			}
		}
	}
}

// deaf is a socket that stops reading when it is told to.
type deaf struct {
	net.Conn
	stop chan struct{}
}

func (d deaf) Read(p []byte) (int, error) {
	select {
	case <-d.stop:
		select {}
	default:
		return d.Conn.Read(p)
	}
}

func (n *node) dialSmall(port int) net.Conn {
	socket, err := net.Dial("tcp", n.address(port))
	n.must(err)
	n.must(socket.(*net.TCPConn).SetReadBuffer(8 << 10))
	return socket
}

func (n *node) consumeUnread(queue string, consumers int) net.Conn {
	socket := deaf{n.dialSmall(amqpPort), make(chan struct{})}
	conn, err := amqp.Open(socket, guest())
	n.must(err)
	ch, err := conn.Channel()
	n.must(err)
	n.must(ch.Qos(100, 0, false))
	close(socket.stop)
	var arguments amqp.Table
	if queue == "stream" {
		arguments = amqp.Table{"x-stream-offset": "first"}
	}
	for range consumers {
		_, err := ch.Consume(queue, "", false, false, false, true, arguments)
		n.must(err)
	}
	return socket
}

func (n *node) subscribeUnread(stream string, subscriptions int) net.Conn {
	socket := n.dialSmall(streamPort)
	send := func(f streamwire.Frame) {
		_, err := socket.Write(f.Sealed())
		n.must(err)
	}
	const login = "\x00guest\x00guest"
	send(append(streamwire.NewFrame(streamwire.KeySaslAuthenticate).U32(1).Text("PLAIN").Count(len(login)), login...))
	send(streamwire.NewFrame(streamwire.KeyTune).U32(0).U32(0))
	send(streamwire.NewFrame(streamwire.KeyOpen).U32(2).Text("/"))
	for range 3 { // Its answers to the login and the open, and its tune.
		var size uint32
		n.must(binary.Read(socket, binary.BigEndian, &size))
		_, err := io.CopyN(io.Discard, socket, int64(size))
		n.must(err)
	}
	for id := range subscriptions {
		send(streamwire.NewFrame(streamwire.KeySubscribe).U32(3).U8(uint8(id)).Text(stream).U16(streamwire.OffsetFirst).U16(100))
	}
	return socket
}

// unfinished leaves sixty halves of the largest message, and sixty open transactions.
func unfinished(t *trial) {
	n, count := t.startNodes(1, capped(smallNode))[0], t.sized(60)
	n.connect().declare("late", nil)
	var committing []*client
	for range count {
		c, frames := n.connect(), new(bytes.Buffer)
		c.socket.tape.Store(frames)
		t.must(c.Publish("", "late", false, false, message(16<<20, nil)))
		_, err := c.socket.Conn.Write(frames.Bytes()[:8<<20])
		t.must(err)

		c = n.connect()
		c.Channel, err = c.conn.Channel()
		t.must(err)
		t.must(c.Tx())
		for range 100 {
			t.must(c.Publish("", "late", false, false, message(64<<10, nil)))
		}
		committing = append(committing, c)
	}
	n.passTraffic("beside", 16<<20, 2)
	for _, c := range committing {
		t.must(c.TxCommit())
	}
	t.want("committed messages", committing[0].depth("late"), 100*count)
	t.reportMemory("at the end")
}

// idleSockets uses up ulimit -n 256 on every listener, while a client fills many queues.
func idleSockets(t *trial) {
	nodes := t.startNodes(3, func(n *node) { n.wrapper = []string{"prlimit", "--nofile=256"} })
	n := nodes[0]
	c, queues := n.connect(), t.sized(300)
	var sockets []net.Conn
	for i := range 1000 {
		socket, err := net.Dial("tcp", n.address(i%portsPerNode))
		t.must(err)
		sockets = append(sockets, socket)
	}
	nodes[2].kill()
	start(nodes[2])
	t.timed(fmt.Sprintf("fill %d queues", queues), func() {
		for i := range queues {
			c.declare(queueName(i), ledHere())
			c.publish("", queueName(i), message(300<<10, nil))
		}
	})
	for _, socket := range sockets {
		t.must(socket.Close())
	}
	time.Sleep(time.Second)
	t.report("sockets refused", "%d", n.metric("warren_sockets_refused_total"))
	t.await(n.connect().drain(queueName(0), 1), 1)
}
