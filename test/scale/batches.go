//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/internal/streamwire"
)

// compressedBatch gives 20 groups and 20 plain readers a small gzip batch that expands to 30 MB,
// on three nodes of 512 MiB. The nodes are killed while the groups hold its first messages.
func compressedBatch(t *trial) {
	const stream, groups, size = "events", 20, 10_000
	nodes, records := t.startNodes(3, capped(512<<20)), t.sized(3000)
	nodes[0].connect().declare(stream, amqp.Table{"x-queue-type": "stream", "x-queue-leader-locator": "client-local"})
	read := func(i int, group string) (*client, <-chan amqp.Delivery) {
		c, arguments := nodes[i%len(nodes)].connect(), amqp.Table{"x-stream-offset": "first"}
		if group != "" {
			arguments["x-stream-group"] = group
		}
		t.must(c.Qos(100, 0, false))
		deliveries, err := c.Consume(stream, "", false, false, false, false, arguments)
		t.must(err)
		return c, deliveries
	}
	var awaitFirst []func()
	for i := range groups {
		c, deliveries := read(i, fmt.Sprint("group-", i))
		awaitFirst = append(awaitFirst, func() { c.next(deliveries) })
	}
	batch := t.gzipBatch(records, size)
	t.report("the batch", "%d KB, which expand to %d MB", len(batch)/1000, records*size/1_000_000)
	nodes[0].besideNeighbour("publish, and reach every group", func() {
		nodes[0].publishEntry(stream, batch)
		for _, await := range awaitFirst {
			await()
		}
	})
	t.reportMemory("with the batch in hand")

	for _, n := range nodes {
		n.kill()
	}
	t.timed("restart", func() { start(nodes...) })
	t.timed("40 consumers read all of it", func() {
		counts := make([]atomic.Int64, 2*groups)
		for i := range counts {
			var group string
			if i < groups {
				group = fmt.Sprint("group-", i)
			}
			_, deliveries := read(i, group)
			go func() {
				for d := range deliveries {
					t.want("a body's size", len(d.Body), size)
					_ = d.Ack(false) // A failure leaves the count short.
					counts[i].Add(1)
				}
			}()
		}
		for i := range counts {
			t.await(&counts[i], records)
		}
	})
	t.reportMemory("at the end")
	for _, n := range nodes {
		t.report(n.name+" expansions", "%d", n.metric("warren_stream_batches_expanded_total"))
	}
}

// gzipBatch returns a sub-entry batch of AMQP 1.0 messages that have a body and nothing else.
func (t *trial) gzipBatch(records, size int) []byte {
	body := append(binary.BigEndian.AppendUint32([]byte{0, 0x53, 0x75, 0xb0}, uint32(size)), make([]byte, size)...)
	plain := bytes.Repeat(streamentry.AppendMessage(nil, body), records)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(plain)
	t.must(err)
	t.must(w.Close())
	const gzipBatchFlag = 0x80 | uint8(streamentry.Gzip)<<4
	return append(streamwire.Frame{}.U8(gzipBatchFlag).U16(uint16(records)).Count(len(plain)).Count(packed.Len()), packed.Bytes()...)
}

// publishEntry sends one entry over the stream protocol, and waits for its confirm.
func (n *node) publishEntry(stream string, entry []byte) {
	socket, err := net.Dial("tcp", n.address(streamPort))
	n.must(err)
	send := func(f streamwire.Frame) {
		_, err := socket.Write(f.Sealed())
		n.must(err)
	}
	receive := func() streamwire.Key {
		frame := make(streamwire.Frame, 4)
		_, err := io.ReadFull(socket, frame)
		n.must(err)
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		_, err = io.ReadFull(socket, frame[4:])
		n.must(err)
		return frame.Key()
	}
	const credentials = "\x00guest\x00guest"
	send(append(streamwire.NewFrame(streamwire.KeySaslAuthenticate).U32(1).Text("PLAIN").Count(len(credentials)), credentials...))
	receive()
	receive() // The server's tune.
	send(streamwire.NewFrame(streamwire.KeyTune).U32(1 << 20).U32(0))
	send(streamwire.NewFrame(streamwire.KeyOpen).U32(2).Text("/"))
	receive()
	send(streamwire.NewFrame(streamwire.KeyDeclarePublisher).U32(3).U8(0).Text("").Text(stream))
	receive()
	send(append(streamwire.NewFrame(streamwire.KeyPublish).U8(0).Count(1).U64(1), entry...))
	n.want("the key of the answer to a publish", int(receive()), int(streamwire.KeyPublishConfirm))
	n.must(socket.Close())
}
