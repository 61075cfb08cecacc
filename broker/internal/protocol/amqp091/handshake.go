package amqp091

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp"
)

const (
	smallestFrameMax = 8192
	// largestLoginFrame bounds what a client that has not logged in can make us keep.
	largestLoginFrame = 16 << 10
	// silentRefusalDelay slows down a client that is dropped without a reason.
	silentRefusalDelay = 3 * time.Second
)

var errWrongProtocol = errors.New("the client does not speak AMQP 0-9-1")

func (c *conn) handshake() error {
	timeout := c.server.settings.Protocol.HandshakeTimeout
	c.readUntil(time.Now().Add(timeout))
	secure := func() error { return c.Secure(c.ctx, c.in.deadline) }
	for _, step := range [...]func() error{secure, c.greet, c.logIn, c.tune, c.open} {
		if err := step(); errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("the handshake took longer than %v", timeout)
		} else if err != nil {
			return err
		}
	}
	c.readUntil(time.Time{})
	c.writeNow() // The client need not wait for the log.
	c.server.log.Info("accepted AMQP connection", "connection", c.Name, "user", c.client.user, "vhost", c.client.vhost)
	return nil
}

func (c *conn) greet() error {
	const size = len(amqp.ProtocolHeader)
	for len(c.in.unread()) < size {
		if err := c.fill(size); err != nil {
			return err
		}
	}
	header := string(c.in.unread()[:size])
	c.in.start += size
	if header != amqp.ProtocolHeader && header != "AMQP\x01\x01\x00\x09" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.out.add([]byte(amqp.ProtocolHeader))
		return fmt.Errorf("%w: it began with %q", errWrongProtocol, header)
	}
	c.send(&amqp.ConnectionStart{
		VersionMinor: 9, Properties: c.server.properties(), Mechanisms: strings.Join(c.server.logins.Mechanisms(c.peer()), " "), Locales: "en_US",
	})
	return nil
}

// expect returns the handshake's next method, which has to be an M.
func expect[M amqp.Method](c *conn) (want M, err error) {
	for {
		f, err := c.nextFrame()
		if err != nil {
			return want, err
		}
		if f.Channel != 0 {
			return want, amqp.Errorf(amqp.UnexpectedFrame, "type %d: a frame on channel %d before the connection is open", f.Type, f.Channel)
		}
		switch m, err := decodeOwn(f); m := m.(type) {
		case nil:
			if err != nil {
				return want, err
			}
		case M:
			return m, nil
		case *amqp.ConnectionClose:
			return want, errClientClosed
		default:
			return want, blame(m.ID(), amqp.Errorf(amqp.CommandInvalid, "expected '%v'", want.ID()))
		}
	}
}

// refuseSilently is for refusals that the protocol gives no frame to.
func (c *conn) refuseSilently(reason error) error {
	select {
	case <-time.After(min(silentRefusalDelay, time.Until(c.in.deadline))):
	case <-c.ctx.Done():
	}
	return reason
}

func (c *conn) tune() error {
	limits := c.server.settings.Protocol
	c.send(&amqp.ConnectionTune{
		ChannelMax: limits.ChannelMax, FrameMax: limits.FrameMax, Heartbeat: uint16(min(limits.Heartbeat/time.Second, math.MaxUint16)),
	})
	m, err := expect[*amqp.ConnectionTuneOK](c)
	if err != nil {
		return err
	}
	if least := min(smallestFrameMax, limits.FrameMax); m.FrameMax < least || m.FrameMax > limits.FrameMax {
		return c.refuseSilently(fmt.Errorf("the client asked for frame_max %d, which is not from %d to %d", m.FrameMax, least, limits.FrameMax))
	}
	if limits.ChannelMax != 0 && (m.ChannelMax == 0 || m.ChannelMax > limits.ChannelMax) {
		return c.refuseSilently(fmt.Errorf("the client asked for channel_max %d, which is not from 1 to %d", m.ChannelMax, limits.ChannelMax))
	}
	c.client.channelMax, c.client.frameMax, c.client.heartbeat = m.ChannelMax, int(m.FrameMax), time.Duration(m.Heartbeat)*time.Second
	c.in.maxPayload = c.client.frameMax
	c.startHeartbeat()
	return nil
}

func (c *conn) open() error {
	m, err := expect[*amqp.ConnectionOpen](c)
	if err != nil {
		return err
	}
	c.client.vhost = m.VHost
	if c.session, err = c.server.core.Connect(c.client.principal, m.VHost, c); err != nil {
		return blame(m.ID(), err)
	}
	c.send(&amqp.ConnectionOpenOK{})
	return nil
}
