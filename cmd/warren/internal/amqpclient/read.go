package amqpclient

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/warrenmq/warren/amqp"
)

const (
	smallestFrame = 4 << 10
	usualFrame    = 128 << 10
	// largestFrame is accepted whatever was agreed, because RabbitMQ never splits a
	// large header frame.
	largestFrame = 16 << 20

	// The read buffer starts small, so that thousands of idle connections cost little,
	// and grows when a read fills it.
	idleReadBytes = 1 << 10
	busyReadBytes = 256 << 10
)

// Next returns the next frame, which is valid until the next read. It sets no deadline
// and does not allocate. It calls beforeRead each time that it has to wait for input.
func (c *Conn) Next(beforeRead func() error) (amqp.Frame, error) {
	for c.ended == nil {
		f, size, err := amqp.CutFrame(c.unread, largestFrame)
		switch {
		case err != nil:
			c.ended = fmt.Errorf("%s does not speak AMQP 0-9-1: %w", c.peer, err)
		case size <= len(c.unread):
			c.unread = c.unread[size:]
			return f, nil
		default:
			if c.ended = beforeRead(); c.ended == nil {
				c.ended = c.fill(size)
			}
		}
	}
	return amqp.Frame{}, c.ended
}

// fill reads from the socket once, into a buffer that has room for a frame of the size.
func (c *Conn) fill(size int) error {
	if size > len(c.buffer) {
		c.buffer = make([]byte, max(size, busyReadBytes))
	}
	kept := copy(c.buffer, c.unread)
	n, err := c.Socket.Read(c.buffer[kept:])
	if c.unread = c.buffer[:kept+n]; n == 0 && err != nil {
		return fmt.Errorf("reading from %s: %w", c.peer, err)
	}
	if len(c.unread) == len(c.buffer) && len(c.buffer) < busyReadBytes {
		c.buffer = make([]byte, busyReadBytes)
	}
	return nil
}

// Await returns the payload of the next frame of a type, which is valid until the next
// read. It passes over heartbeats, and on the way to a method over content too.
func (c *Conn) Await(wanted amqp.FrameType) ([]byte, error) {
	// Heartbeats keep the socket's deadline from passing, but they are no answer.
	for deadline := time.Now().Add(c.patience); time.Now().Before(deadline); {
		f, err := c.Next(func() error { return c.Socket.SetReadDeadline(time.Now().Add(c.patience)) })
		if err != nil || f.Type == wanted {
			return f.Payload, err
		}
		if wanted != amqp.FrameMethod && f.Type != amqp.FrameHeartbeat {
			return nil, errors.New(c.peer + " broke off a message")
		}
	}
	return nil, errors.New(c.peer + " has stopped sending")
}

// Silent reports whether nothing but heartbeats arrives for a while. A connection that
// has failed is not silent, so that the caller reads and learns why.
func (c *Conn) Silent(wait time.Duration) bool {
	for deadline := time.Now().Add(wait); c.ended == nil; {
		switch {
		case len(c.unread) == 0:
			if c.ended = c.Socket.SetReadDeadline(deadline); c.ended != nil {
				return false
			}
			err := c.fill(0)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				return true
			}
			c.ended = err
		case amqp.FrameType(c.unread[0]) == amqp.FrameHeartbeat:
			_, c.ended = c.Await(amqp.FrameHeartbeat)
		default:
			return false
		}
	}
	return false
}
