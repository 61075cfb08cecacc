package protocol_test

import (
	"bytes"
	"net"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

const poison = "a body that the socket panics at"

type panickyListener struct{ net.Listener }

func (l panickyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return panickyConn{conn}, err
}

type panickyConn struct{ net.Conn }

func (c panickyConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(poison)) {
		panic("a bug")
	}
	return c.Conn.Write(p)
}

func TestNodeStillStopsAfterABugInAConnectionsWriter(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		n := brokertest.Start(t, func(s *settings.Settings) {
			open := s.OpenListener
			s.OpenListener = func(address string) (net.Listener, error) {
				l, err := open(address)
				return panickyListener{l}, err
			}
		})
		n.Declare("orders")
		n.PublishConfirmed("orders", poison)
		conn := n.Dial()
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		ch, err := conn.Channel()
		brokertest.Must(t, err)
		_, _ = ch.Consume("orders", "", false, false, false, false, nil) // The answer may share the write.

		if brokertest.Receive(t, closed) == nil {
			t.Error("the connection was closed without an error")
		}
		n.WantDepth("orders", 1)
		n.Stop()
	})
}
