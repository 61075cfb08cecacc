//go:build unix && rabbitmq

package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/test/brokertest"
)

func (tr *trial) streamClient(address string) *stream.Environment {
	env, err := stream.NewEnvironment(stream.NewEnvironmentOptions().SetUri("rabbitmq-stream://" + rabbitLogin + address + "/" + tr.vhost).
		SetReadBuffer(1 << 20).SetWriteBuffer(1 << 20).SetRPCTimeout(brokertest.Patience))
	brokertest.Must(tr.t, err)
	tr.t.Cleanup(func() { _ = env.Close() }) // Its broker may have stopped.
	return env
}

// produce publishes over the stream protocol, with fields that AMQP 0-9-1 has no place for.
func (tr *trial) produce(name string, options *stream.ProducerOptions, bodies ...string) {
	p, err := tr.streamClient(tr.stream).NewProducer(name, options)
	brokertest.Must(tr.t, err)
	confirms := p.NotifyPublishConfirmation()
	for some := range slices.Chunk(bodies, 100) {
		var batch []message.StreamMessage
		for i, body := range some {
			m := amqp.NewMessage([]byte(body))
			m.Properties = &amqp.MessageProperties{Subject: "about " + body, MessageID: uint64(i)}
			m.ApplicationProperties = map[string]any{"padding": strings.Repeat("x", 3000)} // A thousand fill several batches.
			batch = append(batch, m)
		}
		brokertest.Must(tr.t, p.BatchSend(batch))
		for left := len(batch); left > 0; {
			for _, status := range brokertest.Receive(tr.t, confirms) {
				left -= 1 + len(status.LinkedMessages())
				brokertest.Must(tr.t, status.GetError())
			}
		}
	}
	brokertest.Must(tr.t, p.Close())
}

func batched(compression stream.Compression) *stream.ProducerOptions {
	return stream.NewProducerOptions().SetSubEntrySize(10).SetCompression(compression)
}

// read returns a line for each of a stream's first messages.
func (tr *trial) read(address, name string, options *stream.ConsumerOptions, count int) (lines []string) {
	got := make(chan string, 1<<14)
	c, err := tr.streamClient(address).NewConsumer(name, func(c stream.ConsumerContext, m *amqp.Message) {
		got <- fmt.Sprintf("%d %s %#v", c.Consumer.GetOffset(), m.GetData(), m.Properties)
	}, options.SetCRCCheck(true))
	brokertest.Must(tr.t, err)
	for range count {
		lines = append(lines, brokertest.Receive(tr.t, got))
	}
	brokertest.Must(tr.t, c.Close())
	return lines
}

func fromFirst() *stream.ConsumerOptions {
	return stream.NewConsumerOptions().SetOffset(stream.OffsetSpecification{}.First())
}

func (tr *trial) wantSameStream(name string, count int) {
	tr.t.Helper()
	want, got := tr.read(tr.stream, name, fromFirst(), count), tr.read(tr.warrenAddress("stream"), name, fromFirst(), count)
	for i := range want {
		if got[i] != want[i] {
			tr.t.Fatalf("Warren has\n%s\nwhere the source has\n%s", got[i], want[i])
		}
	}
	if all := tr.to.browse(tr.vhost, name); len(all) != count {
		tr.t.Fatalf("Warren has %d messages, want %d", len(all), count)
	}
}

func (tr *trial) storeOffset(name, reader string, offset int64) {
	env := tr.streamClient(tr.stream)
	brokertest.Must(tr.t, env.StoreOffset(reader, name, offset))
	brokertest.Eventually(tr.t, "the source has stored the offset", func() bool {
		got, err := env.QueryOffset(reader, name)
		return err == nil && got == offset
	})
}

func (tr *trial) wantStoredOffset(name, reader string, want int64) {
	tr.t.Helper()
	if got, err := tr.streamClient(tr.warrenAddress("stream")).QueryOffset(reader, name); err != nil || got != want {
		tr.t.Fatalf("Warren has offset %d for %s, want %d: %v", got, reader, want, err)
	}
}

func aStreamKeepsItsBatchesTimesAndOffsets(tr *trial) {
	// Each segment after the first starts with all the tracking so far.
	tr.declare("s", "stream", amqp091.Table{"x-stream-max-segment-size-bytes": 2000})
	tr.declare("empty", "stream", nil)
	began := time.Now().UnixMilli()
	tr.produce("s", stream.NewProducerOptions().SetProducerName("numbered"), brokertest.Numbered("plain", 50)...)
	tr.storeOffset("s", "early", 7)
	c := stream.Compression{}
	for i, compression := range []stream.Compression{c.None(), c.Gzip(), c.Snappy(), c.Lz4(), c.Zstd()} {
		tr.produce("s", batched(compression), brokertest.Numbered(fmt.Sprint("batch", i), 50)...)
	}
	tr.storeOffset("s", "late", 200)
	ended := time.Now().UnixMilli()
	tr.succeeds("Copied 300 messages")
	tr.wantSameStream("s", 300)
	for _, m := range tr.to.browse(tr.vhost, "s") {
		if m.Arrived < began || m.Arrived > ended {
			tr.t.Fatalf("%s arrived at %d, and was published between %d and %d", m.Body, m.Arrived, began, ended)
		}
	}
	tr.wantStoredOffset("s", "early", 7)
	tr.wantStoredOffset("s", "late", 200)

	// Each node of a cluster that has no name answers with its own.
	tr.put("global-parameters/cluster_name", `{"value":"another node"}`)
	tr.storeOffset("s", "early", 9)
	tr.succeeds("In all, 0 messages")
	tr.wantStoredOffset("s", "early", 9)
	tr.publish(tr.conn, "s", "over AMQP")
	tr.succeeds("Copied 1 messages")
	want, got := tr.read(tr.stream, "s", fromFirst(), 301), tr.to.browse(tr.vhost, "s")
	if last := got[len(got)-1]; !strings.HasPrefix(want[300], fmt.Sprintf("%d %s ", last.ID, last.Body)) || last.RoutingKey != "s" {
		tr.t.Fatalf("Warren has %+v where the source has %s", last, want[300])
	}
}

func filteredReadersMissNothing(tr *trial) {
	tr.declare("s", "stream", nil)
	tr.produce("s", nil, "untagged")
	byBody := stream.NewProducerFilter(func(m message.StreamMessage) string { return string(m.GetData()[0]) })
	tr.produce("s", stream.NewProducerOptions().SetFilter(byBody), "eu")
	ch := tr.channel(tr.conn)
	brokertest.Must(tr.t, ch.Confirm(false))
	for _, value := range []string{"us", "eu"} {
		confirm, err := ch.PublishWithDeferredConfirm("", "s", false, false, amqp091.Publishing{Body: []byte(value), Headers: amqp091.Table{"x-stream-filter-value": value}})
		if err != nil || !confirm.Wait() {
			tr.t.Fatalf("the publish failed: %v", err)
		}
	}
	tr.succeeds("Copied 4 messages")
	onlyEU := stream.NewConsumerFilter([]string{"eu"}, false, func(*amqp.Message) bool { return true })
	if got := tr.read(tr.warrenAddress("stream"), "s", fromFirst().SetFilter(onlyEU), 2); !strings.HasPrefix(got[0], "1 eu") || !strings.HasPrefix(got[1], "3 eu") {
		tr.t.Fatalf("the reader got %q", got)
	}
}

func aGapOverAMQPIsAnError(tr *trial) {
	gzip := batched(stream.Compression{}.Gzip())
	for name, parts := range map[string][]*stream.ProducerOptions{"start": {gzip, nil}, "middle": {nil, gzip, nil}, "end": {nil, gzip}, "whole": {nil}} {
		tr.declare(name, "stream", nil)
		for i, options := range parts {
			tr.produce(name, options, brokertest.Numbered(fmt.Sprint("part", i), 20)...)
		}
	}
	tr.migrate(passAll, "--messages --from-stream off", 1, "3 queues failed", "offsets 20 to 39 cannot be read over AMQP", `Copied 20 messages of "whole"`)
	if out := tr.succeeds(); strings.Contains(out, "another stream") {
		tr.t.Fatal(out)
	}
	tr.wantSameStream("start", 40)
	tr.wantSameStream("end", 40)
	if got := tr.to.browse(tr.vhost, "middle"); len(got) != 60 || got[59].ID != 59 {
		tr.t.Fatalf("Warren has %d messages", len(got))
	}
}

func aRecreatedStreamIsNoticed(tr *trial) {
	var want []string
	// The second has the very messages of the first, the third has fewer and the fourth more.
	for i, count := range []int{30, 30, 10, 50} {
		_, err := tr.channel(tr.conn).QueueDelete("s", false, false, false)
		brokertest.Must(tr.t, err)
		tr.declare("s", "stream", nil)
		bodies := brokertest.Numbered("m", count)
		tr.publish(tr.conn, "s", bodies...)
		if out := tr.succeeds(fmt.Sprintf("Copied %d messages", count)); strings.Contains(out, "is another stream") != (i > 0) {
			tr.t.Fatal(out)
		}
		want = append(want, bodies...)
	}
	tr.succeeds("In all, 0 messages")
	tr.wantInWarren("s", want)
}

func retentionAtTheSourceIsReported(tr *trial) {
	tr.declare("s", "stream", amqp091.Table{"x-stream-max-segment-size-bytes": 1 << 20})
	body := strings.Repeat("x", 1<<20)
	for i := range 40 { // Each fills a segment, whose start takes another offset.
		tr.publish(tr.conn, "s", fmt.Sprint(i)+body)
	}
	// Most of the stream goes while the run waits for Warren to store its first batch.
	env := tr.streamClient(tr.stream)
	shrink := sync.OnceValue(func() error {
		err := tr.api.Do(tr.t.Context(), http.MethodPut, "policies/"+tr.vhost+"/short", map[string]any{"pattern": "s", "definition": map[string]int{"max-length-bytes": 3 << 20}}, nil)
		for deadline := time.Now().Add(brokertest.Patience); err == nil && time.Now().Before(deadline); {
			if stats, err := env.StreamStats("s"); err != nil {
				return err
			} else if first, _ := stats.FirstOffset(); first > 60 {
				return nil
			}
		}
		return errors.Join(err, errors.New("retention has removed nothing"))
	})
	tr.migrate(func(r *http.Request, _ bool) error {
		if carriesMessages(r) {
			return shrink()
		}
		return nil
	}, "--messages", 1, "retention removed")
	if got := tr.to.browse(tr.vhost, "s"); !strings.HasPrefix(string(got[len(got)-1].Body), "39x") {
		tr.t.Fatalf("the copy ends with %s", got[len(got)-1].Body)
	}
}

func aSuperStreamKeepsItsPartitionsAndBindings(tr *trial) {
	brokertest.Must(tr.t, tr.streamClient(tr.stream).DeclareSuperStream("super", stream.NewPartitionsOptions(3)))
	partitions := []string{"super-0", "super-1", "super-2"}
	for _, name := range partitions {
		tr.produce(name, nil, brokertest.Numbered(name, 10)...)
	}
	tr.succeeds("In all, 30 messages")
	if got, err := tr.streamClient(tr.warrenAddress("stream")).QueryPartitions("super"); err != nil || !slices.Equal(got, partitions) {
		tr.t.Fatalf("Warren has the partitions %q: %v", got, err)
	}
	for _, name := range partitions {
		tr.wantSameStream(name, 10)
	}
}

func aSecondSegmentOverAMQPSaysWhatToDo(tr *trial) {
	tr.declare("s", "stream", amqp091.Table{"x-stream-max-segment-size-bytes": 2000})
	for range 3 {
		tr.publish(tr.conn, "s", strings.Repeat("x", 3000))
	}
	tr.migrate(passAll, "--messages --from-stream off", 1, "each further segment", "rabbitmq-plugins enable rabbitmq_stream")
	tr.succeeds("Copied 2 messages")
}

func aRunOverTLSFindsTheTLSStreamPort(tr *trial) {
	tr.declare("q", "quorum", nil)
	tr.declare("s", "stream", nil)
	tr.publish(tr.conn, "q", "m")
	tr.produce("s", batched(stream.Compression{}.Gzip()), brokertest.Numbered("m", 50)...)
	args := "--messages --from-amqp amqps://" + tr.amqpTLS
	tr.migrate(passAll, args+" --dry-run", 1, "unknown authority")
	tr.env = []string{"SSL_CERT_FILE=" + tr.authority}
	tr.migrate(passAll, args, 0, "In all, 51 messages")
	tr.migrate(passAll, "--messages --dry-run --from-stream rabbitmq-stream+tls://"+tr.streamTLS, 0)
	tr.wantSameStream("s", 50)
}
