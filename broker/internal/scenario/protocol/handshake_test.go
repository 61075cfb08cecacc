package protocol_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/version"
	"github.com/warrenmq/warren/test/brokertest"
)

func shortHandshake(s *settings.Settings) { s.Protocol.HandshakeTimeout = 3 * time.Second }

func TestBrokerIntroducesItselfAsRabbitMQ(t *testing.T) {
	c := dial(t, start(t))
	greeting := c.logIn(usualHello())
	properties := greeting.Properties.Map()
	for name, want := range map[string]any{"product": "RabbitMQ", "version": "4.3.0", "platform": "Warren", "warren_version": version.Warren} {
		equal(t, name, properties[name], want)
	}
	capabilities, _ := properties["capabilities"].(map[string]any)
	equal(t, "the number of capabilities", len(capabilities), 9)
	equal(t, "direct_reply_to", capabilities["direct_reply_to"], any(true))
	equal(t, "the mechanisms", greeting.Mechanisms, "PLAIN AMQPLAIN ANONYMOUS")
	equal(t, "the offer", *c.tune(usualHello()), amqp.ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60})
}

func TestEachMechanismLogsIn(t *testing.T) {
	b := start(t)
	table := amqp.Table{{Name: "LOGIN", Value: amqp.String("guest")}, {Name: "PASSWORD", Value: amqp.String("guest")}}
	for mechanism, response := range map[string]string{"PLAIN": "\x00guest\x00guest", "AMQPLAIN": string(table.Append(nil)), "ANONYMOUS": ""} {
		c := connect(t, b, withoutCapabilities, func(h *hello) { h.mechanism, h.response = mechanism, response })
		c.sendOn(0, &amqp.ConnectionUpdateSecret{Secret: "new", Reason: "renewed"}, &amqp.ConnectionClose{Code: amqp.ReplySuccess})
		next[*amqp.ConnectionUpdateSecretOK](c)
		next[*amqp.ConnectionCloseOK](c)
		c.wantEnd()
	}
}

func TestPlainAcceptsOnlyTheUserAsAuthzid(t *testing.T) {
	b := start(t)
	own := connect(t, b, func(h *hello) { h.response = "guest\x00guest\x00guest" })
	own.sendOn(0, &amqp.ConnectionClose{Code: amqp.ReplySuccess})
	next[*amqp.ConnectionCloseOK](own)

	other, h := dial(t, b), usualHello()
	h.response = "admin\x00guest\x00guest"
	other.logIn(h)
	equal(t, "the refusal", next[*amqp.ConnectionClose](other).Code, amqp.AccessRefused)
}

func TestFailedLoginIsRefusedWith403(t *testing.T) {
	b := start(t)
	for _, response := range []string{"\x00guest\x00wrong", "\x00nobody\x00guest", "admin\x00guest\x00guest", "guest"} {
		c, h := dial(t, b), usualHello()
		h.response = response
		c.logIn(h)
		equal(t, "the refusal", *next[*amqp.ConnectionClose](c), amqp.ConnectionClose{
			Code: amqp.AccessRefused,
			Text: "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. For details see the broker logfile.",
		})
		c.sendOn(0, &amqp.ConnectionCloseOK{})
		c.wantEnd()
	}
}

func TestHandshakesThatGetNoAnswer(t *testing.T) {
	b := start(t, shortHandshake)
	var clients []*raw
	for _, change := range []func(*hello){
		func(h *hello) { h.capabilities, h.response = nil, "\x00guest\x00wrong" },
		func(h *hello) { h.mechanism = "EXTERNAL" },
	} {
		c, h := dial(t, b), usualHello()
		change(&h)
		c.logIn(h)
		clients = append(clients, c)
	}
	for _, tune := range []amqp.ConnectionTuneOK{
		{ChannelMax: 0, FrameMax: 8192}, {ChannelMax: 2048, FrameMax: 8192},
		{ChannelMax: 1, FrameMax: 0}, {ChannelMax: 1, FrameMax: 8191}, {ChannelMax: 1, FrameMax: 131073},
	} {
		c, h := dial(t, b), usualHello()
		h.tune = tune
		c.logIn(h)
		c.tune(h)
		clients = append(clients, c)
	}
	silent, stalled := dial(t, b), dial(t, b)
	stalled.write([]byte("AMQP"))
	for _, c := range append(clients, silent, stalled) {
		c.wantEnd()
	}
}

func TestProtocolHeaders(t *testing.T) {
	b := start(t)
	old := dial(t, b)
	old.write([]byte("AMQP\x01\x01\x00\x09"))
	next[*amqp.ConnectionStart](old)
	for _, header := range []string{"AMQP\x00\x00\x09\x02", "AMQP\x03\x01\x00\x00", "GET / HTTP/1.1\r\n\r\n"} {
		c := dial(t, b)
		c.write([]byte(header))
		answer, err := io.ReadAll(c.in)
		brokertest.Must(t, err)
		equal(t, "the answer", string(answer), amqp.ProtocolHeader)
	}
}

func TestConnectionIsRefusedAtOpen(t *testing.T) {
	b := start(t, func(s *settings.Settings) { s.Protocol.MaxConnections = 1 })
	connect(t, b)
	for vhost, text := range map[string]string{"v": "vhost v not found", "/": "connection refused: node connection limit (1) is reached"} {
		c, h := dial(t, b), usualHello()
		h.vhost = vhost
		c.logIn(h)
		c.tune(h)
		c.wantClose(amqp.NotAllowed, amqp.ConnectionOpenID, text)
	}
	bloated, h := dial(t, b), usualHello()
	h.response = strings.Repeat("p", 16<<10)
	bloated.logIn(h)
	bloated.wantClose(amqp.FrameError, 0, "...")

	early := dial(t, b)
	early.logIn(usualHello())
	early.send(&amqp.ChannelOpen{})
	early.wantClose(amqp.UnexpectedFrame, 0, "...")
}

func TestChannelMaxLimitsTheCountNotTheNumbers(t *testing.T) {
	c := connect(t, start(t), func(h *hello) { h.tune.ChannelMax = 2 })
	c.sendOn(60000, &amqp.ChannelOpen{}, &amqp.TxCommit{})
	next[*amqp.ChannelOpenOK](c)
	next[*amqp.ChannelClose](c) // One that is closing no longer counts.
	c.sendOn(60001, &amqp.ChannelOpen{})
	next[*amqp.ChannelOpenOK](c)
	c.sendOn(2, &amqp.ChannelOpen{})
	c.wantClose(amqp.NotAllowed, amqp.ChannelOpenID, "number of channels opened (2) has reached the negotiated channel_max (2)")
}

func TestSilentClientGetsHeartbeatsAndIsDropped(t *testing.T) {
	b := start(t)
	b.Declare("q")
	b.PublishConfirmed("q", "held")
	everySecond := func(h *hello) { h.tune.Heartbeat = 1 }
	alive, silent := connect(t, b, everySecond), connect(t, b, everySecond)
	silent.consume("q", "c")
	silent.wantDeliveries("held")
	beats := 0
	for f, err := silent.tryFrame(); err == nil; f, err = silent.tryFrame() {
		equal(t, "the frame's type", f.Type, amqp.FrameHeartbeat)
		alive.write(f.Append(nil))
		beats++
	}
	if beats < 2 || beats > 6 {
		t.Errorf("dropped after %d heartbeats", beats)
	}
	alive.wantDepth("q", 1)
}

func TestShutdownClosesWith320AndBlamesNoMessage(t *testing.T) {
	b := start(t)
	b.Declare("q")
	b.PublishConfirmed("q", "held")
	c := connect(t, b)
	c.consume("q", "c")
	c.wantDeliveries("held")
	b.Restart() // The client does not answer, which must not hold up the stop.
	equal(t, "the close", *next[*amqp.ConnectionClose](c), amqp.ConnectionClose{
		Code: amqp.ConnectionForced, Text: "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'",
	})
	again := b.Get("q")
	equal(t, "redelivered", again.Redelivered, true)
	equal(t, "x-delivery-count", again.Headers["x-delivery-count"], nil)
}

func TestCloseCarriesOutWhatCameBeforeIt(t *testing.T) {
	b := start(t)
	c := connect(t, b)
	wire := frames(1, &amqp.QueueDeclare{Queue: "q", NoWait: true}, &amqp.QueueDeclare{Queue: "mine", Exclusive: true, NoWait: true})
	wire = append(wire, message{key: "q", body: "last"}.frames(1, c.frameMax)...)
	unfinished := message{key: "q", body: "half"}.frames(1, c.frameMax)
	wire = append(wire, unfinished[:len(unfinished)-len("half")-amqp.FrameOverhead]...)
	c.write(append(wire, frames(0, &amqp.ConnectionClose{})...))
	next[*amqp.ConnectionCloseOK](c)

	b.WantMessages("q", "last")
	call[*amqp.QueueDeclareOK](connect(t, b), &amqp.QueueDeclare{Queue: "mine", Exclusive: true})
}
