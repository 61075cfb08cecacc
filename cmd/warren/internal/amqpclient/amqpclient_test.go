package amqpclient_test

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

const patience = 30 * time.Second

var heartbeat = amqp.Frame{Type: amqp.FrameHeartbeat}.Append(nil)

// connect logs in at a broker that then sends one of the chunks each second, and ignores what it is sent.
func connect(t *testing.T, chunks ...[]byte) *amqpclient.Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = near.Close(); time.Sleep(time.Second) })
	go func() { _, _ = io.Copy(io.Discard, far) }()
	go func() {
		for _, m := range []amqp.Method{&amqp.ConnectionStart{}, &amqp.ConnectionTune{}, &amqp.ConnectionOpenOK{}} {
			_, _ = far.Write(amqp.AppendMethod(nil, 0, m))
		}
		for _, chunk := range chunks {
			time.Sleep(time.Second)
			if _, err := far.Write(chunk); err != nil {
				return
			}
		}
	}()
	c, err := amqpclient.Open(near, amqpclient.Options{Peer: "the broker", Patience: patience})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestHeartbeatsAreSilenceAndNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var beats [][]byte
		for range 100 {
			beats = append(beats, heartbeat)
		}
		c := connect(t, beats...)
		if !c.Silent(10 * time.Second) {
			t.Error("heartbeats broke the silence")
		}
		began := time.Now()
		if _, err := c.AwaitMethod(); err == nil || !strings.Contains(err.Error(), "stopped sending") || time.Since(began) > patience+time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestConnectionGoesOnAfterASilenceAndARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closing := amqp.AppendMethod(nil, amqpclient.Channel, &amqp.ChannelClose{Code: amqp.NotFound, Text: "no queue"})
		c := connect(t, heartbeat, closing[:5], closing[5:], amqp.AppendMethod(nil, amqpclient.Channel, &amqp.ChannelOpenOK{}))
		if !c.Silent(1500*time.Millisecond) || c.Silent(time.Second) {
			t.Error("the silence did not end with the first byte of a method")
		}
		_, err := c.AwaitMethod()
		if refused, ok := errors.AsType[*amqpclient.Refusal](err); !ok || refused.Code != amqp.NotFound || err.Error() != "the broker answered: no queue" {
			t.Errorf("got %v", err)
		}
		if _, err := amqpclient.Call[*amqp.ChannelOpenOK](c, &amqp.ChannelOpen{}); err != nil {
			t.Error(err)
		}
	})
}
