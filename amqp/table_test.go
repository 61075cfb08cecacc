package amqp_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/test/amqptest"
)

// everyKind is written out from the table of tags, not by the encoder.
const everyKind = "\x01tt\x01" + "\x01bb\xff" + "\x01BB\xff" + "\x01ss\xff\xfe" + "\x01uu\xff\xfe" +
	"\x01II\xff\xff\xff\xfd" + "\x01ii\xff\xff\xff\xfd" + "\x01ll\xff\xff\xff\xff\xff\xff\xff\xfc" +
	"\x01ff\x3f\xc0\x00\x00" + "\x01dd\x40\x04\x00\x00\x00\x00\x00\x00" + "\x01DD\x02\x00\x00\x00\x7d" +
	"\x01SS\x00\x00\x00\x02hi" + "\x01xx\x00\x00\x00\x01z" + "\x01AA\x00\x00\x00\x03b\x01V" +
	"\x01FF\x00\x00\x00\x04\x01kt\x00" + "\x01TT\x00\x00\x00\x00\x00\x00\x00\x09" + "\x01VV"

func everyKindTable() amqp.Table {
	var t amqp.Table
	for _, v := range []amqp.Value{
		amqp.Bool(true), amqptest.Integer(amqp.KindInt8, -1), amqptest.Integer(amqp.KindUint8, 255),
		amqptest.Integer(amqp.KindInt16, -2), amqptest.Integer(amqp.KindUint16, 65534), amqptest.Int32(-3),
		amqptest.Integer(amqp.KindUint32, 4294967293), amqp.Int64(-4), amqptest.Float32(1.5), amqp.Float64(2.5),
		amqptest.Decimal(2, 125), amqp.String("hi"), amqp.Bytes([]byte("z")),
		amqp.Array(amqptest.Integer(amqp.KindInt8, 1), amqp.Void()),
		amqp.Nested(amqp.Table{{Name: "k", Value: amqp.Bool(false)}}), amqp.Timestamp(9), amqp.Void(),
	} {
		t = t.With(string(rune(v.Kind())), v)
	}
	return t
}

func wantCode(t *testing.T, err error, code amqp.ReplyCode) {
	t.Helper()
	if e, ok := errors.AsType[*amqp.Error](err); !ok || e.Code != code {
		t.Errorf("got %v, want %v", err, code)
	}
}

func TestEveryKindKeepsItsTagAndValue(t *testing.T) {
	if got := everyKindTable().Append(nil); string(got) != everyKind {
		t.Errorf("encoded %q", got)
	}
	table, err := amqp.DecodeTable([]byte(everyKind))
	if err != nil || !amqptest.SameFields(table, everyKindTable()) {
		t.Fatalf("decoded %v, %v", table, err)
	}
	got, err := json.Marshal(table.Map())
	const want = `{"A":[1,null],"B":255,"D":1.25,"F":{"k":false},"I":-3,"S":"hi","T":9,"V":null,` +
		`"b":-1,"d":2.5,"f":1.5,"i":4294967293,"l":-4,"s":-2,"t":true,"u":65534,"x":"z"}`
	if err != nil || string(got) != want {
		t.Errorf("as JSON: %s, %v", got, err)
	}
}

func TestCapitalLIsSentBackAsLowercase(t *testing.T) {
	input := "\x01aA\x00\x00\x00\x09L\x00\x00\x00\x00\x00\x00\x00\x07"
	table, err := amqp.DecodeTable([]byte(input))
	if got := table.Append(nil); err != nil || string(got) != strings.Replace(input, "L", "l", 1) {
		t.Errorf("got %q, %v", got, err)
	}
}

func nested(depth int) []byte {
	v := amqp.Void()
	for range depth - 1 {
		v = amqp.Array(v)
	}
	return amqp.Table{{Name: "n", Value: v}}.Append(nil)
}

func malformedTables() map[string]string {
	return map[string]string{
		"short name":   "\x05ab",
		"no value":     "\x01a",
		"tag U":        "\x01aU\x00\x00",
		"huge string":  "\x01aS\xff\xff\xff\xff",
		"short length": "\x01aS\x00",
		"short item":   "\x01aA\x00\x00\x00\x02I\x00",
		"NaN":          string(amqp.Float64(math.NaN()).Append([]byte("\x01a"))),
		"infinity":     string(amqptest.Float32(float32(math.Inf(1))).Append([]byte("\x01a"))),
		"too deep":     string(nested(amqp.MaxDepth + 1)),
	}
}

func TestMalformedTablesAreRefused(t *testing.T) {
	for name, input := range malformedTables() {
		t.Run(name, func(t *testing.T) {
			_, err := amqp.DecodeTable([]byte(input))
			wantCode(t, err, amqp.FrameError)
		})
	}
	if _, err := amqp.DecodeTable(nested(amqp.MaxDepth)); err != nil {
		t.Errorf("at the depth limit: %v", err)
	}
}

func TestFirstOfDuplicateNamesCounts(t *testing.T) {
	table := amqp.Table{{Name: "b", Value: amqp.Int64(1)}, {Name: "a", Value: amqp.Void()}, {Name: "b", Value: amqp.Int64(2)}}
	decoded, _ := table.Get("b")
	raw, _ := amqp.RawTable(table.Append(nil)).Get("b")
	sorted := table.Sorted()
	if one := amqp.Int64(1); !decoded.Equal(one) || !raw.Equal(one) || len(sorted) != 2 || !sorted[1].Value.Equal(one) || table.Map()["b"] != int64(1) {
		t.Errorf("got %v, %v and %v", decoded, raw, sorted)
	}
}

func TestTableFromJSON(t *testing.T) {
	table, err := amqp.TableOf(map[string]any{"n": 5.0, "f": 0.5, "big": json.Number("9007199254740993"), "a": []any{"x", nil}})
	want := amqp.Table{
		{Name: "n", Value: amqp.Int64(5)}, {Name: "f", Value: amqp.Float64(0.5)}, {Name: "big", Value: amqp.Int64(9007199254740993)},
		{Name: "a", Value: amqp.Array(amqp.String("x"), amqp.Void())},
	}
	if err != nil || !amqptest.SameFields(table, want) {
		t.Errorf("got %v, %v", table, err)
	}
	circular := map[string]any{}
	circular["self"] = circular
	for _, bad := range []map[string]any{circular, {strings.Repeat("k", 256): 1}, {"c": make(chan int)}, {"n": math.NaN()}} {
		if _, err := amqp.TableOf(bad); err == nil {
			t.Error("an impossible table was accepted")
		}
	}
}

func TestLongReplyTextIsCutBetweenCharacters(t *testing.T) {
	for _, pad := range []string{"", "a", "aa"} {
		text := amqp.Errorf(amqp.NotFound, "%s", pad+strings.Repeat("€", 200)).ReplyText()
		if len(text) > 255 || len(text) < 253 || !utf8.ValidString(text) || !strings.HasSuffix(text, "...") {
			t.Errorf("got %d bytes: %q", len(text), text)
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add([]byte(everyKind))
	for _, input := range malformedTables() {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		amqp.RawTable(input).Get("absent")
		table, err := amqp.DecodeTable(input)
		if err != nil {
			wantCode(t, err, amqp.FrameError)
			return
		}
		same := func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("L"), []byte("l")) }
		if again := table.Append(nil); !bytes.Equal(same(again), same(input)) {
			t.Errorf("came back as %q", again)
		}
		if _, err := json.Marshal(table.Map()); err != nil {
			t.Error(err)
		}
	})
}
