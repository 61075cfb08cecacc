package amqp_test

import (
	"bytes"
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
)

// goldenFrames returns frames that another implementation encoded, by method name.
func goldenFrames(t testing.TB) map[string][]byte {
	t.Helper()
	file, err := os.ReadFile("../testdata/amqp/methods.txt")
	if err != nil {
		t.Fatal(err)
	}
	frames := map[string][]byte{}
	for line := range strings.Lines(string(file)) {
		if words := strings.Fields(line); words[0] != "#" {
			if frames[words[0]], err = hex.DecodeString(words[1]); err != nil {
				t.Fatal(err)
			}
		}
	}
	return frames
}

func TestGoldenFramesComeBackUnchanged(t *testing.T) {
	golden := goldenFrames(t)
	golden["connection.update-secret"] = []byte("\x01\x00\x00\x00\x00\x00\x0b\x00\x0a\x00\x46\x00\x00\x00\x01s\x01r\xce")
	golden["connection.update-secret-ok"] = []byte("\x01\x00\x00\x00\x00\x00\x04\x00\x0a\x00\x47\xce")
	if len(golden) != 66 {
		t.Errorf("the file has %d methods", len(golden))
	}
	for name, wire := range golden {
		frame, size, err := amqp.CutFrame(wire, 4096)
		if err != nil || size != len(wire) {
			t.Fatalf("%s: size %d, %v", name, size, err)
		}
		m, err := amqp.DecodeMethod(frame.Payload)
		if err != nil || m.ID().String() != name {
			t.Fatalf("%s: got %#v, %v", name, m, err)
		}
		if got := amqp.AppendMethod(nil, frame.Channel, m); !bytes.Equal(got, wire) {
			t.Errorf("%s: got %x, want %x", name, got, wire)
		}
		for n := range len(frame.Payload) {
			_, err := amqp.DecodeMethod(frame.Payload[:n])
			wantCode(t, err, amqp.FrameError)
		}
	}
}

func TestArgumentsLandInTheRightFields(t *testing.T) {
	golden := goldenFrames(t)
	arguments := amqp.Table{{Name: "k", Value: amqp.String("v")}}
	for _, want := range []amqp.Method{
		&amqp.QueueDeclare{Queue: "queue", Passive: true, Exclusive: true, NoWait: true, Arguments: arguments},
		&amqp.ExchangeDeclare{Exchange: "exchange", Type: "type", Passive: true, AutoDelete: true, NoWait: true, Arguments: arguments},
		&amqp.ExchangeBind{Destination: "destination", Source: "source", RoutingKey: "routing_key", NoWait: true, Arguments: arguments},
		&amqp.BasicConsume{Queue: "queue", ConsumerTag: "consumer_tag", NoLocal: true, Exclusive: true, Arguments: arguments},
		&amqp.BasicPublish{Exchange: []byte("exchange"), RoutingKey: []byte("routing_key"), Mandatory: true},
		&amqp.BasicNack{DeliveryTag: 1, Multiple: true},
		&amqp.ConnectionTune{ChannelMax: 1, FrameMax: 2, Heartbeat: 3},
		&amqp.ChannelClose{Code: 1, Text: "reply_text", Cause: 2<<16 | 3},
	} {
		wire := golden[want.ID().String()]
		if got, err := amqp.DecodeMethod(wire[7 : len(wire)-1]); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}
	}
}

func TestFastPathsAgreeWithTheGeneralOne(t *testing.T) {
	deliver := amqp.AppendDeliver(nil, 3, "c", 9, true, []byte("x"), []byte("k"))
	for got, m := range map[string]amqp.Method{
		string(deliver): &amqp.BasicDeliver{ConsumerTag: "c", DeliveryTag: 9, Redelivered: true, Exchange: "x", RoutingKey: "k"},
		string(amqp.AppendConfirm(nil, 3, 9, true, true)):  &amqp.BasicAck{DeliveryTag: 9, Multiple: true},
		string(amqp.AppendConfirm(nil, 3, 9, true, false)): &amqp.BasicNack{DeliveryTag: 9, Multiple: true},
	} {
		if want := amqp.AppendMethod(nil, 3, m); got != string(want) {
			t.Errorf("got %x, want %x", got, want)
		}
	}
}

func TestMessagePathDoesNotAllocate(t *testing.T) {
	golden := goldenFrames(t)
	properties, out := []byte(everyProperty), make([]byte, 0, 1024)
	allocations := testing.AllocsPerRun(10, func() {
		var (
			publish amqp.BasicPublish
			ack     amqp.BasicAck
			p       amqp.Properties
		)
		first, _, _ := amqp.CutFrame(golden["basic.publish"], 4096)
		second, _, _ := amqp.CutFrame(golden["basic.ack"], 4096)
		if publish.Decode(first.Payload) != nil || ack.Decode(second.Payload) != nil || p.Parse(properties) != nil {
			t.Error("refused")
		}
		p.Headers().Get("b")
		amqp.AppendContent(amqp.AppendDeliver(out, 1, "c", 1, false, publish.Exchange, publish.RoutingKey), 1, properties, properties, 4096)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestContentFitsFrameMax(t *testing.T) {
	const frameMax = 4096
	for _, size := range []int{0, 1, frameMax - 8, frameMax - 7, 3 * frameMax} {
		body := bytes.Repeat([]byte("b"), size)
		var got []byte
		for wire := amqp.AppendContent(nil, 1, []byte{0, 0}, body, frameMax); len(wire) > 0; {
			frame, n, err := amqp.CutFrame(wire, frameMax-amqp.FrameOverhead)
			if err != nil || len(frame.Payload) == 0 {
				t.Fatalf("size %d: %d bytes, %v", size, n, err)
			}
			if frame.Type == amqp.FrameBody {
				got = append(got, frame.Payload...)
			} else if claimed, _, err := amqp.ParseContentHeader(frame.Payload); err != nil || claimed != uint64(size) {
				t.Errorf("size %d: the header says %d, %v", size, claimed, err)
			}
			wire = wire[n:]
		}
		if !bytes.Equal(got, body) {
			t.Errorf("size %d came back as %d bytes", size, len(got))
		}
	}
}

func TestMalformedFramesAreRefused(t *testing.T) {
	for _, wire := range []string{"\x09\x00\x00\x00\x00\x00\x00", "\x01\x00\x00\xff\xff\xff\xff", "\x01\x00\x00\x00\x00\x10\x01", "\x08\x00\x00\x00\x00\x00\x00\x00"} {
		_, _, err := amqp.CutFrame([]byte(wire), 4096)
		wantCode(t, err, amqp.FrameError)
	}
}

func FuzzFrames(f *testing.F) {
	for _, wire := range goldenFrames(f) {
		f.Add(wire)
	}
	f.Add(amqp.AppendContent(nil, 1, []byte(everyProperty), []byte("body"), 4096))
	f.Fuzz(func(t *testing.T, wire []byte) {
		frame, size, err := amqp.CutFrame(wire, 4096)
		if err != nil || size > len(wire) {
			return
		}
		if again := frame.Append(nil); !bytes.Equal(again, wire[:size]) {
			t.Errorf("the frame came back as %x", again)
		}
		if _, properties, err := amqp.ParseContentHeader(frame.Payload); err == nil && len(properties) != len(frame.Payload)-12 {
			t.Errorf("%d bytes of properties", len(properties))
		}
		m, err := amqp.DecodeMethod(frame.Payload)
		if err != nil {
			wantCode(t, err, amqp.FrameError)
			return
		}
		encoded := amqp.AppendMethod(nil, 0, m)
		if again, err := amqp.DecodeMethod(encoded[7 : len(encoded)-1]); !reflect.DeepEqual(again, m) {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
