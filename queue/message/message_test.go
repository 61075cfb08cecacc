package message_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
)

func plain() message.Message {
	return message.Message{
		Exchange: []byte("x"), RoutingKey: []byte("k"), Properties: []byte{0, 0}, Body: []byte("body"),
		Persistent: true, Described: true,
	}
}

func extended() message.Message {
	m := plain()
	m.Format, m.Group, m.Delay, m.Annotations = 7, []byte("group"), 250, m.Annotations.With(900, []byte("from a later release"))
	return m
}

func decode(t *testing.T, data []byte) (m message.Message) {
	t.Helper()
	if err := m.Decode(data); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTheFirstLevelIsWrittenAsTheFirstReleaseWroteIt(t *testing.T) {
	m := plain()
	m.Group, m.Delay = []byte("group"), 250
	if got, want := string(m.Append(nil, feature.First)), "\x01\x01x\x01k\x02\x00\x00\x00\x00\x00body"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAMessageWithoutGroupOrDelayIsNoLargerAtTheSecondLevel(t *testing.T) {
	m := plain()
	first, second := m.Append(nil, feature.First), m.Append(nil, feature.Safekeeping)
	if len(second) != len(first) || decode(t, first).Described || !decode(t, second).Described {
		t.Fatalf("the first level wrote %x, and the second %x", first, second)
	}
}

func TestACopyKeepsAFormatAndAnnotationsThatAreUnknown(t *testing.T) {
	want := extended()
	data := want.Append(nil, feature.Safekeeping)
	decoded := decode(t, data)
	clone := decoded.Clone()
	clear(data)
	if !reflect.DeepEqual(clone, want) {
		t.Fatalf("got %+v, want %+v", clone, want)
	}
}

func TestDecodeLeavesNothingOfTheMessageBefore(t *testing.T) {
	m, want := extended(), plain()
	if err := m.Decode(want.Append(nil, feature.Safekeeping)); err != nil || !reflect.DeepEqual(m, want) {
		t.Fatalf("got %+v and %v, want %+v", m, err, want)
	}
}

func TestAnnotatingLeavesBorrowedBytesAlone(t *testing.T) {
	buffer := []byte{9, 0, 'r', 'e', 's', 't', 0, 0, 0, 0}
	message.Annotations(buffer[:2]).With(message.DelayServed, nil)
	if !bytes.HasPrefix(buffer[2:], []byte("rest")) {
		t.Fatalf("the bytes behind the annotations became %q", buffer[2:])
	}
}

func TestAnExtensionThatIsCutShortOrEmptyIsMalformed(t *testing.T) {
	m := extended()
	data := m.Append(nil, feature.Safekeeping)
	for size := range len(data) - len(m.Body) {
		if new(message.Message).Decode(data[:size]) == nil {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
	if new(message.Message).Decode([]byte{0, 0, 0, 0, 0, 0, 0x40, 0, 0, 0, 0}) == nil {
		t.Error("an extension that holds nothing was accepted, which a node of the first level would refuse")
	}
}
