package backupfile

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

func sampleBatch() []byte {
	var p wire.ExportBatch
	p.Add(&message.Message{RoutingKey: []byte("q"), Properties: []byte{0, 0}, Body: []byte("one")}, 0, 0)
	p.Add(&message.Message{Properties: []byte{0, 0}, TTL: message.Limit{Value: 5, Set: true}}, 2, 1)
	return p.Bytes()
}

func sample(t testing.TB, failure error) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, time.UnixMilli(17), []byte("{}"))
	if err := errors.Join(w.Queue(Queue{VHost: "/", Name: "q"}), w.ExportBatch(sampleBatch()), w.End(failure)); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func wantUnusable(t *testing.T, file []byte, because string) {
	t.Helper()
	if _, err := Verify(bytes.NewReader(file), nil); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), because) {
		t.Fatalf("got %v, want a refusal that says %q, for %x", err, because, file)
	}
}

func TestOnlyAWholeFileIsAccepted(t *testing.T) {
	file := sample(t, nil)
	if got, err := Verify(bytes.NewReader(file), nil); err != nil || got != (Summary{time.UnixMilli(17), 2, int64(len(file))}) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for i := range file {
		wantUnusable(t, file[:i], "truncated")
		for bit := range 8 {
			damaged := slices.Clone(file)
			damaged[i] ^= 1 << bit
			wantUnusable(t, damaged, "")
		}
	}
	wantUnusable(t, append(slices.Clone(file), 0), "follows its end")
	wantUnusable(t, sample(t, errors.New("node n2 is down")), "node n2 is down")
	wantUnusable(t, []byte(`{"queues":[]}`), "not a file that")
	wantUnusable(t, []byte(magic+"\x02\x00\x00\x00"), "format 2")
}

// FuzzVerify also frames its input, since a fuzzer would never get past a checksum.
func FuzzVerify(f *testing.F) {
	f.Add(byte(kindExportBatch), sampleBatch())
	f.Add(byte(kindQueue), sample(f, nil))
	f.Fuzz(func(t *testing.T, kind byte, data []byte) {
		var framed bytes.Buffer
		w := NewWriter(&framed, time.Time{}, nil)
		if err := errors.Join(w.Queue(Queue{}), w.frame(kind, data), w.End(nil)); err != nil {
			t.Fatal(err)
		}
		for _, file := range [][]byte{data, framed.Bytes()} {
			got, err := Verify(bytes.NewReader(file), nil)
			if err == nil && got.Bytes != int64(len(file)) || err != nil && !errors.Is(err, ErrUnusable) {
				t.Fatalf("got %+v, %v for %d bytes", got, err, len(file))
			}
		}
	})
}
