package perf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp"
)

const (
	connectionName = "warren perf"
	// closeTimeout bounds the wait for a broker's close-ok.
	closeTimeout = 5 * time.Second
)

var errCancelled = errors.New("the broker cancelled a consumer")

// client is a connection with one channel. Once awaitConfirms or awaitDeliveries
// runs, only publish and close may be called. Those two return why they ended.
type client interface {
	// call sends a method and waits for its answer.
	call(amqp.Method) error
	prepare(message)
	// publish sends from 1 to most copies of the prepared message, stamped from first up.
	publish(first stamp, most int) (sent int, err error)
	awaitConfirms(func(tag uint64, multiple, acked bool)) error
	// awaitDeliveries acks each message singly. It lends the batch.
	awaitDeliveries(size int, ack bool, batch func([]stamp)) error
	close()
}

// message is what a publisher repeats.
type message struct {
	exchange, key string
	headers       amqp.Table
	deliveryMode  uint8
	body          []byte
}

// stamp starts each body:
//
//	number in its lane: 8 | nanoseconds into the run when it was sent: 8
type stamp struct {
	number uint64
	sent   time.Duration
}

const stampSize = 16

func (s stamp) put(body []byte) {
	binary.BigEndian.PutUint64(body, s.number)
	binary.BigEndian.PutUint64(body[8:], uint64(s.sent))
}

func readStamp(body []byte) stamp {
	return stamp{binary.BigEndian.Uint64(body), time.Duration(binary.BigEndian.Uint64(body[8:]))}
}

func wrongSize(got, want int) error {
	return fmt.Errorf("a message of %d bytes came, and all were sent with %d", got, want)
}
