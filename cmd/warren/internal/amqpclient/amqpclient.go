// Package amqpclient is an AMQP 0-9-1 connection with one channel, read and written
// frame by frame. It is for the two commands that amqp091-go cannot serve:
//
//   - migrate must pass on a message's properties as the bytes that came. The library
//     decodes them, after which a priority of 0 looks like none, and a table has lost
//     the order of its fields.
//   - perf must leave the CPU to the broker. The library allocates and makes a system
//     call for each message, which caps a run at a sixth of what Warren can do: compare
//     the rows quorum and quorum-amqp091 in docs/performance.md.
//
// Everything else uses the library.
//
// One goroutine at a time may read from a Conn. Any may write whole frames to it.
package amqpclient

import (
	"cmp"
	"fmt"
	"net"
	"time"

	"github.com/warrenmq/warren/amqp"
)

// Channel is the number of a connection's only channel.
const Channel = 1

// Options say how to log in.
type Options struct {
	// Name is shown in the broker's list of connections.
	Name string
	// Peer is what errors call the other end, such as "the broker".
	Peer string

	User, Password, VHost string
	// External logs in by the TLS certificate rather than by User and Password.
	External bool

	// Heartbeat is what the broker is told to expect. The caller sends the heartbeats.
	Heartbeat time.Duration
	// Patience bounds each write and each wait for an answer. The deadlines that it
	// sets stay on the socket afterwards.
	Patience time.Duration
}

// Conn is a connection that has logged in.
type Conn struct {
	Socket net.Conn
	// FrameMax is the agreed size of the largest frame.
	FrameMax int

	peer     string
	patience time.Duration

	buffer []byte
	unread []byte // A part of buffer.
	ended  error  // Why nothing more can be read.
}

// Refusal is the broker's closing of the channel. The connection can go on.
type Refusal struct {
	Code amqp.ReplyCode
	text string
}

func (r *Refusal) Error() string { return r.text }

// Open logs in over a socket, and closes the socket if that fails. It opens no channel.
func Open(socket net.Conn, o Options) (*Conn, error) {
	c := &Conn{Socket: socket, peer: o.Peer, patience: o.Patience, buffer: make([]byte, idleReadBytes)}
	if err := c.logIn(o); err != nil {
		_ = socket.Close() // The first error explains more.
		return nil, err
	}
	return c, nil
}

func (c *Conn) logIn(o Options) error {
	if err := c.Write([]byte(amqp.ProtocolHeader)); err != nil {
		return err
	}
	if _, err := expect[*amqp.ConnectionStart](c); err != nil {
		return err
	}
	capabilities := amqp.Table{{Name: "authentication_failure_close", Value: amqp.Bool(true)}, {Name: "consumer_cancel_notify", Value: amqp.Bool(true)}}
	login := &amqp.ConnectionStartOK{
		Mechanism: "PLAIN", Response: "\x00" + o.User + "\x00" + o.Password, Locale: "en_US",
		Properties: amqp.Table{{Name: "connection_name", Value: amqp.String(o.Name)}, {Name: "capabilities", Value: amqp.Nested(capabilities)}},
	}
	if o.External {
		login.Mechanism, login.Response = "EXTERNAL", ""
	}
	tune, err := Call[*amqp.ConnectionTune](c, login)
	if err != nil {
		return err
	}
	c.FrameMax = int(min(max(cmp.Or(tune.FrameMax, usualFrame), smallestFrame), largestFrame))
	if err := c.Send(&amqp.ConnectionTuneOK{ChannelMax: Channel, FrameMax: uint32(c.FrameMax), Heartbeat: uint16(o.Heartbeat.Seconds())}); err != nil {
		return err
	}
	_, err = Call[*amqp.ConnectionOpenOK](c, &amqp.ConnectionOpen{VHost: o.VHost})
	return err
}

// Write sends encoded frames.
func (c *Conn) Write(frames []byte) error {
	if err := c.Socket.SetWriteDeadline(time.Now().Add(c.patience)); err != nil {
		return err
	}
	_, err := c.Socket.Write(frames)
	return err
}

// Send sends a method: on channel 0 if it concerns the connection, and otherwise on Channel.
func (c *Conn) Send(m amqp.Method) error {
	if m.ID().Class() == amqp.ConnectionOpenID.Class() {
		return c.Write(amqp.AppendMethod(nil, 0, m))
	}
	return c.Write(amqp.AppendMethod(nil, Channel, m))
}

// Call sends a method and returns its reply.
func Call[Reply amqp.Method](c *Conn, m amqp.Method) (none Reply, err error) {
	if err := c.Send(m); err != nil {
		return none, err
	}
	return expect[Reply](c)
}

// expect passes over everything up to a method. Deliveries among it stay unacked.
func expect[Reply amqp.Method](c *Conn) (Reply, error) {
	for {
		m, err := c.AwaitMethod()
		if reply, ok := m.(Reply); ok || err != nil {
			return reply, err
		}
	}
}

// AwaitMethod returns the next method, as Decode does.
func (c *Conn) AwaitMethod() (amqp.Method, error) {
	payload, err := c.Await(amqp.FrameMethod)
	if err != nil {
		return nil, err
	}
	return c.Decode(payload)
}

// Decode decodes a method frame's payload. If the broker closes the channel or the
// connection, Decode answers it and returns its reason as the error.
func (c *Conn) Decode(payload []byte) (amqp.Method, error) {
	m, err := amqp.DecodeMethod(payload)
	switch m := m.(type) {
	case *amqp.ChannelClose:
		return nil, cmp.Or[error](c.Send(&amqp.ChannelCloseOK{}), &Refusal{m.Code, c.peer + " answered: " + m.Text})
	case *amqp.ConnectionClose:
		_ = c.Send(&amqp.ConnectionCloseOK{}) // The broker's reason matters more.
		c.ended = fmt.Errorf("%s closed the connection: %s", c.peer, m.Text)
		return nil, c.ended
	case *amqp.ConnectionCloseOK:
		c.ended = net.ErrClosed
	}
	return m, err
}
