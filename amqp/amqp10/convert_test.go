package amqp10_test

import (
	"bytes"
	"encoding/hex"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	client "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/amqp/amqp10"
	"github.com/warrenmq/warren/test/amqptest"
)

const uuidText = "urn:uuid:00010203-0405-0607-0809-0a0b0c0d0e0f"

func properties(headers amqp.Table, set ...amqp.Setting) []byte {
	return new(amqp.Properties).AppendEdited(nil, amqp.Edit{Set: set, SetHeaders: headers})
}

func fullMessage() *amqp10.Message {
	headers := amqp.Table{
		{Name: "x-death", Value: amqp.Array(amqp.Nested(amqp.Table{{Name: "count", Value: amqp.Int64(2)}}))},
		{Name: "table", Value: amqp.Nested(amqp.Table{{Name: "list", Value: amqp.Array(amqp.Bool(true), amqp.Void())}})},
		{Name: "long", Value: amqp.String(strings.Repeat("é", 200))},
		{Name: "bytes", Value: amqp.Bytes([]byte{0xff})},
		{Name: "when", Value: amqp.Timestamp(1_700_000_000)},
		{Name: "float", Value: amqptest.Float32(1.5)},
		{Name: "double", Value: amqp.Float64(-2.25)},
	}
	for _, kind := range []amqp.Kind{amqp.KindInt8, amqp.KindUint8, amqp.KindInt16, amqp.KindUint16, amqp.KindInt32, amqp.KindUint32, amqp.KindInt64} {
		headers = append(headers, amqp.Field{Name: kind.String() + "!", Value: amqptest.Integer(kind, -3)})
	}
	return &amqp10.Message{Exchange: []byte("orders"), Key: []byte("eu.new"), Body: []byte("hello"), Properties: properties(headers,
		amqp.Setting{Property: amqp.ContentType, Text: "text/plain"}, amqp.Setting{Property: amqp.ContentEncoding, Text: "identity"},
		amqp.Setting{Property: amqp.DeliveryMode, Number: 2}, amqp.Setting{Property: amqp.Priority, Number: 7},
		amqp.Setting{Property: amqp.CorrelationID, Text: uuidText}, amqp.Setting{Property: amqp.ReplyTo, Text: "my replies/1"},
		amqp.Setting{Property: amqp.Expiration, Text: "60000"}, amqp.Setting{Property: amqp.MessageID, Text: "m-1"},
		amqp.Setting{Property: amqp.MessageTime, Number: 1_700_000_001}, amqp.Setting{Property: amqp.MessageType, Text: "created"},
		amqp.Setting{Property: amqp.UserID, Text: "guest"}, amqp.Setting{Property: amqp.AppID, Text: "shop"})}
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func decode(t testing.TB, encoded []byte) (*amqp10.Message, *amqp.Properties) {
	t.Helper()
	m, p := new(amqp10.Decoder).Decode(encoded, "events"), new(amqp.Properties)
	if err := p.Parse(m.Properties); err != nil || len(m.Exchange) > 255 || len(m.Key) > 255 || len(m.Properties) > 128<<10-64 {
		t.Fatalf("%x becomes an invalid message: %v", encoded, err)
	}
	return m, p
}

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func marshal(t testing.TB, m *client.Message) []byte {
	t.Helper()
	b, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestEverythingSurvivesTheRoundTrip(t *testing.T) {
	want := fullMessage()
	got, _ := decode(t, amqp10.Append(nil, want))
	same(t, "message", got, want)
}

func TestTheStreamClientReadsAConvertedMessage(t *testing.T) {
	var m client.Message
	if err := m.UnmarshalBinary(amqp10.Append(nil, fullMessage())); err != nil {
		t.Fatal(err)
	}
	same(t, "header", []any{m.Header.Durable, m.Header.Priority, m.Header.TTL}, []any{true, uint8(7), time.Minute})
	same(t, "annotations", m.Annotations, client.Annotations{"x-exchange": "orders", "x-routing-key": "eu.new",
		"x-basic-type": "created", "x-death": []any{map[string]any{"count": int64(2)}}})
	p := m.Properties
	same(t, "properties", []any{p.MessageID, p.CorrelationID, string(p.UserID), p.ReplyTo, p.ContentType, p.CreationTime.Unix(), p.GroupID},
		[]any{"m-1", client.UUID{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, "guest", "/queues/my%20replies%2F1", "text/plain", int64(1_700_000_001), "shop"})
	same(t, "table", m.ApplicationProperties["table"], map[string]any{"list": []any{true, nil}})
	same(t, "body", m.Data, [][]byte{[]byte("hello")})
}

func TestValuesThatAMQP10ClientsCannotReadBecomeOnesThatTheyCan(t *testing.T) {
	var m client.Message
	err := m.UnmarshalBinary(amqp10.Append(nil, &amqp10.Message{Properties: properties(amqp.Table{
		{Name: "price", Value: amqptest.Decimal(2, 1999)}, {Name: "fee", Value: amqptest.Decimal(3, -5)},
		{Name: "latin\xe9", Value: amqp.String("caf\xe9")},
	})}))
	same(t, "error", err, nil)
	same(t, "headers", m.ApplicationProperties, map[string]any{"price": "19.99", "fee": "-0.005", "latin?": []byte("caf\xe9")})
}

func TestAStreamClientsMessageBecomesA091One(t *testing.T) {
	long := strings.Repeat("c", 300)
	m, p := decode(t, marshal(t, &client.Message{
		Annotations: client.Annotations{"plain": "kept"},
		Properties:  &client.MessageProperties{MessageID: uint64(42), CorrelationID: long, ReplyTo: "elsewhere", Subject: "dropped"},
		ApplicationProperties: map[string]any{"huge": uint64(math.MaxUint64), "nan": math.NaN(), "small": int64(-2),
			"array": []int32{1, 2}, "id": client.UUID{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}},
		Data: [][]byte{[]byte("one "), []byte("two")},
	}))
	same(t, "message", []string{string(m.Exchange), string(m.Key), string(m.Body), string(p.Text(amqp.MessageID)), string(p.Text(amqp.ReplyTo))},
		[]string{"", "events", "one two", "42", "elsewhere"})
	same(t, "delivery mode or correlation id", p.Has(amqp.DeliveryMode|amqp.CorrelationID), false)
	got, err := amqp.DecodeTable(p.Headers())
	want := amqp.Table{
		{Name: "plain", Value: amqp.String("kept")}, {Name: "x-correlation-id", Value: amqp.String(long)},
		{Name: "huge", Value: amqp.String("18446744073709551615")}, {Name: "nan", Value: amqp.String("NaN")},
		{Name: "small", Value: amqp.Int64(-2)}, {Name: "array", Value: amqp.Array(amqptest.Int32(1), amqptest.Int32(2))},
		{Name: "id", Value: amqp.String(uuidText)},
	}
	if err != nil || !amqptest.SameFields(got, want) {
		t.Errorf("got headers %v, %v", got, err)
	}
}

func TestAValueBodyPassesThrough091StillEncoded(t *testing.T) {
	encoded := marshal(t, &client.Message{Value: "text"})
	m, p := decode(t, encoded)
	same(t, "type and body", []string{string(p.Text(amqp.MessageType)), string(m.Body)}, []string{"amqp-1.0", string(encoded)})
	var back client.Message
	same(t, "error", back.UnmarshalBinary(amqp10.Append(nil, m)), nil)
	same(t, "value", back.Value, "text")
}

func unconvertible(t testing.TB) map[string][]byte {
	var nested any = "core"
	for range amqp.MaxDepth {
		nested = []any{nested}
	}
	with := func(name string, v any) []byte {
		return marshal(t, &client.Message{ApplicationProperties: map[string]any{name: v}})
	}
	return map[string][]byte{
		"cannot be unpacked": nil,
		"not an AMQP 1.0":    []byte("raw bytes"),
		"malformed":          unhex(t, "005375 a0 05 6869"),
		"nested more than":   with("deep", nested),
		"at most 255 bytes":  with(strings.Repeat("k", 256), 1),
		"headers take more":  with("big", strings.Repeat("v", 130<<10)),
		"more than 122880":   unhex(t, "005374 c1 0e 02 a1016b f0 00000005 ffffffff 40"), // Four billion nulls.
	}
}

func TestWhatCannotBeConvertedArrivesAsTheBodyWithTheReason(t *testing.T) {
	for reason, encoded := range unconvertible(t) {
		m, p := decode(t, encoded)
		why, _ := p.Headers().Get(amqp10.UnconvertedHeader)
		if !bytes.Equal(m.Body, encoded) || string(m.Key) != "events" || !bytes.Contains(why.Data(), []byte(reason)) {
			t.Errorf("want the reason %q, got %q", reason, why.Data())
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(amqp10.Append(nil, fullMessage()))
	f.Add(append(append(unhex(f, "00 a3 10"), "amqp:data:binary"...), 0xa0, 1, 'x'))
	for _, seed := range unconvertible(f) {
		if len(seed) < 1000 {
			f.Add(seed)
		}
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, _ := decode(t, encoded)
		if again, p := decode(t, amqp10.Append(nil, m)); !bytes.Equal(again.Body, m.Body) && len(m.Properties) < 60<<10 {
			t.Fatalf("the body changed on its way back; headers %q", p.Headers())
		}
	})
}

func FuzzAppend(f *testing.F) {
	f.Add(fullMessage().Properties, []byte("body"))
	f.Add(properties(nil, amqp.Setting{Property: amqp.MessageType, Text: "amqp-1.0"}), unhex(f, "005377 41"))
	f.Fuzz(func(t *testing.T, raw, body []byte) {
		if raw = bytes.Clone(raw); len(raw) > 30<<10 || new(amqp.Properties).Parse(raw) != nil {
			return
		}
		if m, p := decode(t, amqp10.Append(nil, &amqp10.Message{Properties: raw, Body: body})); !bytes.Equal(m.Body, body) {
			t.Fatalf("the body changed; headers %q", p.Headers())
		}
	})
}
