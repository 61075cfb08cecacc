//go:build unix

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/warrenmq/warren/internal/streamwire"
)

// nativeConn speaks the stream protocol. The official client can dial nothing but TCP.
type nativeConn struct {
	socket net.Conn
	// frames closes when the connection ends, and failure then says why.
	frames  chan nativeFrame
	failure error
}

type nativeFrame struct {
	key streamwire.Key
	streamwire.Fields
}

// openNative logs in. The connection lasts until the socket and left are closed.
func openNative(socket net.Conn, left <-chan struct{}) (*nativeConn, error) {
	c := &nativeConn{socket: socket, frames: make(chan nativeFrame)}
	go func() {
		defer close(c.frames)
		c.failure = c.read(left)
	}()
	const login = "\x00guest\x00guest"
	if err := c.call(append(request(streamwire.KeySaslAuthenticate).Text("PLAIN").Count(len(login)), login...)); err != nil {
		return nil, err
	}
	if err := c.send(streamwire.NewFrame(streamwire.KeyTune).U32(0).U32(uint32(heartbeat / time.Second))); err != nil {
		return nil, err
	}
	return c, c.call(request(streamwire.KeyOpen).Text("/"))
}

// request starts a frame. All have one correlation id, as each waits for its answer.
func request(key streamwire.Key) streamwire.Frame { return streamwire.NewFrame(key).U32(1) }

func (c *nativeConn) send(f streamwire.Frame) error {
	_, err := c.socket.Write(f.Sealed())
	return err
}

func (c *nativeConn) call(f streamwire.Frame) error {
	if err := c.send(f); err != nil {
		return err
	}
	answer, open := <-c.frames
	if !open {
		return c.failure
	}
	answer.U32()
	if code := streamwire.Code(answer.U16()); answer.key != f.Key()|streamwire.ResponseBit || code != streamwire.CodeOK {
		return fmt.Errorf("command %d was answered by %#x, with code %d", f.Key(), answer.key, code)
	}
	return nil
}

func (c *nativeConn) read(left <-chan struct{}) error {
	for in, answered := bufio.NewReader(c.socket), time.Now(); ; {
		var size [4]byte
		_ = c.socket.SetReadDeadline(time.Now().Add(2 * heartbeat)) // A closed socket fails the read too.
		if _, err := io.ReadFull(in, size[:]); err != nil {
			return err
		}
		f := nativeFrame{Fields: streamwire.Fields{Rest: make([]byte, binary.BigEndian.Uint32(size[:]))}}
		if _, err := io.ReadFull(in, f.Rest); err != nil {
			return err
		}
		if time.Since(answered) >= heartbeat/4 {
			answered = time.Now()
			_ = c.send(streamwire.NewFrame(streamwire.KeyHeartbeat)) // The next read finds any failure.
		}
		f.key = streamwire.Key(f.U16())
		f.U16()
		switch f.key {
		case streamwire.KeyHeartbeat, streamwire.KeyTune:
		case streamwire.KeyClose, streamwire.KeyMetadataUpdate, streamwire.KeyPublishError:
			return fmt.Errorf("the node sent command %d: %.100q", f.key, f.Rest)
		default:
			select {
			case c.frames <- f:
			case <-left:
				return errClosed
			}
		}
	}
}
