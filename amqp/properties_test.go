package amqp_test

import (
	"bytes"
	"testing"

	"github.com/warrenmq/warren/amqp"
)

const everyProperty = "\xff\xfc" + "\x02ct" + "\x02ce" + "\x00\x00\x00\x08\x01at\x01\x01bb\x02" + "\x02" + "\x07" +
	"\x02co" + "\x02re" + "\x0260" + "\x02id" + "\x00\x00\x00\x00\x00\x00\x01\x00" + "\x02ty" + "\x02us" + "\x02ap" + "\x00"

func parse(t *testing.T, raw string) *amqp.Properties {
	t.Helper()
	var p amqp.Properties
	if err := p.Parse([]byte(raw)); err != nil {
		t.Fatal(err)
	}
	return &p
}

func TestEveryPropertyIsRead(t *testing.T) {
	p := parse(t, everyProperty)
	for property, want := range map[amqp.Property]string{
		amqp.ContentType: "ct", amqp.ContentEncoding: "ce", amqp.CorrelationID: "co", amqp.ReplyTo: "re", amqp.Expiration: "60",
		amqp.MessageID: "id", amqp.MessageType: "ty", amqp.UserID: "us", amqp.AppID: "ap", amqp.ClusterID: "",
	} {
		if got := p.Text(property); string(got) != want || !p.Has(property) {
			t.Errorf("property %#x is %q, want %q", property, got, want)
		}
	}
	b, _ := p.Headers().Get("b")
	if n, _ := b.Int(); n != 2 || !p.Persistent() || p.Priority() != 7 || p.Timestamp() != 256 {
		t.Errorf("header %v, mode %d, priority %d, time %d", b, p.DeliveryMode(), p.Priority(), p.Timestamp())
	}
}

func TestEditChangesOnlyWhatItNames(t *testing.T) {
	const before = "\xa1\x00" + "\x00" + "\x00\x00\x00\x08\x01at\x01\x01bb\x02" + "\x0260"
	got := parse(t, before).AppendEdited(nil, amqp.Edit{
		Remove:        amqp.Expiration,
		Set:           []amqp.Setting{{Property: amqp.ReplyTo, Text: "r"}, {Property: amqp.Priority, Number: 3}},
		RemoveHeaders: []string{"a"},
		SetHeaders:    amqp.Table{{Name: "b", Value: amqp.Void()}},
	})
	if want := "\xaa\x00" + "\x00" + "\x00\x00\x00\x03\x01bV" + "\x03" + "\x01r"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func malformedProperties() []string {
	bad := []string{"\x00\x01", "\x00\x00x", "\x20\x00\xff\xff\xff\xff", "\x20\x00\x00\x00\x00\x03\x01a?"}
	for n := range len(everyProperty) {
		bad = append(bad, everyProperty[:n])
	}
	return bad
}

func TestMalformedPropertiesAreRefused(t *testing.T) {
	for _, raw := range malformedProperties() {
		wantCode(t, new(amqp.Properties).Parse([]byte(raw)), amqp.FrameError)
	}
}

func FuzzProperties(f *testing.F) {
	f.Add([]byte(everyProperty))
	for _, raw := range malformedProperties()[:4] {
		f.Add([]byte(raw))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var p amqp.Properties
		if err := p.Parse(bytes.Clone(input)); err != nil {
			wantCode(t, err, amqp.FrameError)
			return
		}
		if got := p.AppendEdited(nil, amqp.Edit{}); !bytes.Equal(got, p.Raw()) {
			t.Errorf("an empty edit gave %q", got)
		}
		edited := p.AppendEdited(nil, amqp.Edit{SetHeaders: amqp.Table{{Name: "a", Value: amqp.Int64(5)}}})
		if v, _ := parse(t, string(edited)).Headers().Get("a"); !v.Equal(amqp.Int64(5)) {
			t.Errorf("the header that was set is %v", v)
		}
	})
}
