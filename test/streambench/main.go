// Streambench measures a broker over the stream protocol with RabbitMQ's Go client.
// It publishes to a new stream, replays it, and deletes it.
//
//	go run ./test/streambench -address 127.0.0.1:5552 -size 1024 -count 1000000
package main

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"
)

const (
	numberSize = 8
	// patience is how long a phase may go without progress.
	patience = 30 * time.Second
)

type bench struct {
	address, login           string
	size, count              int
	batch, window, socketKiB int
	replays, pid             int

	env  *stream.Environment
	name string
}

func main() {
	var b bench
	flag.StringVar(&b.address, "address", "127.0.0.1:5552", "the broker's HOST:PORT")
	flag.StringVar(&b.login, "login", "guest:guest", "USER:PASSWORD")
	flag.IntVar(&b.size, "size", 1024, "bytes in a message, at least 8")
	flag.IntVar(&b.count, "count", 1_000_000, "messages")
	flag.IntVar(&b.batch, "batch", 100, "messages in a frame")
	flag.IntVar(&b.window, "window", 10_000, "unconfirmed messages")
	flag.IntVar(&b.socketKiB, "socket", 1024, "KiB in each of the client's socket buffers")
	flag.IntVar(&b.replays, "replays", 1, "times to replay the stream")
	flag.IntVar(&b.pid, "pid", 0, "the broker's process, to report its CPU time and resident memory (Linux)")
	flag.Parse()
	if err := b.run(); err != nil {
		fmt.Fprintln(os.Stderr, "streambench:", err)
		os.Exit(1)
	}
}

func (b *bench) run() (err error) {
	if b.size < numberSize || b.count < 1 || b.batch < 1 || b.window < b.batch {
		return errors.New("need a size of at least 8, a positive count and batch, and a window of at least one batch")
	}
	b.env, err = stream.NewEnvironment(stream.NewEnvironmentOptions().SetUri("rabbitmq-stream://" + b.login + "@" + b.address + "/%2f").
		SetReadBuffer(b.socketKiB << 10).SetWriteBuffer(b.socketKiB << 10))
	if err != nil {
		return err
	}
	b.name = "streambench-" + rand.Text()
	if err := b.env.DeclareStream(b.name, nil); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.env.DeleteStream(b.name), b.env.Close()) }()
	err = b.measure("publish", b.publish)
	for i := 0; i < b.replays && err == nil; i++ {
		err = b.measure("replay", b.replay)
	}
	return err
}

// progress is how a phase reports. It sends one result at its end.
type progress struct {
	messages atomic.Int64
	result   chan error
}

func (p *progress) finish(err error) {
	select {
	case p.result <- err:
	default:
	}
}

func (b *bench) measure(name string, begin func(*progress) (stop func() error, err error)) error {
	p := &progress{result: make(chan error, 1)}
	memory := []int{b.residentMiB()}
	started, cpu := time.Now(), b.cpuSeconds()
	stop, err := begin(p)
	if err != nil {
		return err
	}
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for seen, moved := int64(0), started; ; {
		select {
		case err := <-p.result:
			if rate := float64(b.count) / time.Since(started).Seconds(); err == nil {
				fmt.Printf("%-8s %9.0f msg/s %7.1f MB/s", name, rate, rate*float64(b.size)/1e6)
				if b.pid != 0 {
					fmt.Printf("   broker CPU %.2f µs a message; MiB at the start, then the peak of each tenth: %v",
						(b.cpuSeconds()-cpu)*1e6/float64(b.count), memory)
				}
				fmt.Println()
			}
			return errors.Join(err, stop())
		case <-tick.C:
		}
		if now := p.messages.Load(); now > seen {
			seen, moved = now, time.Now()
		} else if time.Since(moved) > patience {
			return fmt.Errorf("%s stalled after %d messages", name, seen)
		}
		if resident, last := b.residentMiB(), len(memory)-1; int64(last) <= min(9, seen*10/int64(b.count)) {
			memory = append(memory, resident)
		} else {
			memory[last] = max(memory[last], resident)
		}
	}
}

func (b *bench) residentMiB() (mib int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.pid)) // Without it the answer is 0.
	_, rest, _ := bytes.Cut(status, []byte("VmRSS:"))
	var kib int
	_, _ = fmt.Sscan(string(rest), &kib)
	return kib >> 10
}

// cpuSeconds adds up the user and system time, which proc(5) gives in hundredths after the name.
func (b *bench) cpuSeconds() float64 {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", b.pid)) // Without it the answer is 0.
	var user, system float64
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 12 {
		_, _ = fmt.Sscan(string(bytes.Join(fields[11:13], []byte(" "))), &user, &system)
	}
	return (user + system) / 100
}

func (b *bench) publish(p *progress) (func() error, error) {
	producer, err := b.env.NewProducer(b.name, nil)
	if err != nil {
		return nil, err
	}
	batches, confirms := make(chan struct{}, b.window/b.batch), producer.NotifyPublishConfirmation()
	go func() {
		confirmed := 0
		for statuses := range confirms {
			for _, status := range statuses {
				if !status.IsConfirmed() {
					p.finish(fmt.Errorf("a publish failed: %w", status.GetError()))
				} else if confirmed++; confirmed%b.batch == 0 {
					<-batches
				}
			}
			if p.messages.Store(int64(confirmed)); confirmed == b.count {
				p.finish(nil)
			}
		}
	}()
	go func() {
		// The client encodes a message as it is sent, so the bodies can be used again.
		bodies := make([]byte, b.batch*b.size)
		_, _ = rand.Read(bodies) // It never fails.
		for sent := 0; sent < b.count; {
			batch := make([]message.StreamMessage, min(b.batch, b.count-sent))
			for i := range batch {
				body := bodies[i*b.size:][:b.size]
				binary.BigEndian.PutUint64(body, uint64(sent))
				batch[i], sent = amqp.NewMessage(body), sent+1
			}
			batches <- struct{}{}
			if err := producer.BatchSend(batch); err != nil {
				p.finish(err)
				return
			}
		}
	}()
	return producer.Close, nil
}

func (b *bench) replay(p *progress) (func() error, error) {
	consumer, err := b.env.NewConsumer(b.name, func(_ stream.ConsumerContext, m *amqp.Message) {
		body, read := m.GetData(), p.messages.Add(1)
		if len(body) != b.size || int64(binary.BigEndian.Uint64(body)) != read-1 {
			p.finish(fmt.Errorf("message %d is not the one that was published", read-1))
		} else if read == int64(b.count) {
			p.finish(nil)
		}
	}, stream.NewConsumerOptions().SetOffset(stream.OffsetSpecification{}.First()).SetCRCCheck(true))
	if err != nil {
		return nil, err
	}
	return consumer.Close, nil
}
