package native_test

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestABadFrameClosesTheConnectionWithItsCauseAndStoresNothing(t *testing.T) {
	t.Parallel()
	b := start(t)
	for cause, bad := range map[string]struct {
		frame []byte
		code  uint16
	}{
		"command 0x001f":             {frame(0x1f, 1, 1), unknownFrame},
		"version 3":                  {frame(publish, 3, uint8(0), 0), unknownFrame},
		"out of place":               {frame(open, 1, 1, "/"), unknownFrame},
		"0x0000 ends before":         {encode(nil, 0), unknownFrame},
		"0x0002 ends before":         {frame(publish, 1, uint8(0), 2, uint64(1), 1, []byte("a"), uint64(2), 9, []byte("short")), unknownFrame},
		"0x000f ends before":         {frame(metadata, 1, 1, 1<<30), unknownFrame},
		"above the limit of 1048576": {encode(nil, 1<<20+1), frameTooLarge},
	} {
		r := opened(t, b, cause)
		r.expect(ok, declarePublisher, uint8(0), "", cause)
		r.write(bad.frame)
		if reason := r.wantClose(bad.code); !strings.Contains(reason, cause) {
			t.Errorf("got the reason %q, want %q", reason, cause)
		}
		same(t, "stats", opened(t, b).expect(ok, streamStats, cause)[4:28], encode(nil, "first_chunk_id", int64(-1)))
	}
}

func TestNothingButTheHandshakeIsTakenBeforeOpen(t *testing.T) {
	t.Parallel()
	b := start(t)
	for _, early := range [][]byte{frame(create, 1, 1, "s", pairs{}), frame(open, 1, 1, "/"), frame(tune|response, 1, 0, 0)} {
		r := dial(t, b)
		r.write(early)
		r.wantClose(unknownFrame)
	}
	r := dial(t, b)
	r.write([]byte("AMQP\x00\x00\x09\x01"))
	r.wantClose(frameTooLarge)
}

func TestAnEntryPastALimitIsRefusedAndItsNeighboursAreStored(t *testing.T) {
	t.Parallel()
	b := start(t, func(s *settings.Settings) { s.Protocol.MaxMessageSize = 10 })
	r := opened(t, b, "s")
	r.expect(ok, declarePublisher, uint8(0), "", "s")
	r.write(frame(publish, 2, uint8(0), 6,
		uint64(1), "", 11, []byte("eleven long"),
		uint64(2), "", uint8(0x90), uint16(1), 1<<30, 1, uint8(0), // It claims a gigabyte.
		uint64(3), "", uint8(0x80), uint16(0), 0, 0,
		uint64(4), "", uint8(0x80), uint16(65535), 0, 0,
		uint64(5), strings.Repeat("f", 256), 1, []byte("a"),
		uint64(6), int16(-1), 4, []byte("good")))
	refusals := []any{uint8(0), 5}
	for id := range uint64(5) {
		refusals = append(refusals, id+1, precondition)
	}
	r.want(publishError, refusals...)
	r.wantConfirms(0, 6, 1)
	r.expect(ok, subscribe, uint8(0), "s", first, uint16(1))
	r.wantMessages(0, "good")
	if !strings.Contains(b.Log(), "a message of 11 bytes is above the limit of 10") {
		t.Error("the log does not give the reason")
	}
}

func TestFramesOfAnySizeMayArriveInAnyPieces(t *testing.T) {
	t.Parallel()
	b := start(t)
	r := dial(t, b).tuned("guest", 0, 0) // As large as a message may be.
	r.expect(ok, open, "/")
	r.expect(ok, create, "s", pairs{})
	r.expect(ok, declarePublisher, uint8(0), "", "s")
	var bodies []string
	var all []byte
	for i, size := range []int{0, 2000, 2048 - 25, 3, 256<<10 - 25, 256 << 10, 1, 3 << 20, 300_000, 5} {
		bodies = append(bodies, strings.Repeat(string(rune('a'+i)), size))
		all = append(all, publishFrame(0, uint64(i), bodies[i])...)
	}
	for _, piece := range []int{len(all), 70_001, 997} {
		for part := range slices.Chunk(all, piece) {
			r.write(part)
		}
		r.wantConfirms(0, 0, len(bodies))
	}
	many := make([]string, 200_000) // More than a chunk can count.
	r.publish(0, 0, many...)
	r.expect(ok, subscribe, uint8(0), "s", first, uint16(1000))
	r.wantMessages(0, slices.Concat(bodies, bodies, bodies, many)...)
	r.send(metadata, 1, make([]string, 1<<19))
	r.wantClose(frameTooLarge)
}

func TestASilentClientIsDropped(t *testing.T) {
	t.Parallel()
	b := start(t, func(s *settings.Settings) { s.Protocol.HandshakeTimeout = time.Second })
	mute, r := dial(t, b), dial(t, b).tuned("guest", 0, 1)
	r.expect(ok, open, "/")
	r.want(heartbeat)
	_, err := io.Copy(io.Discard, r.in)
	must(t, err)
	mute.wantHangUp()
	if !strings.Contains(b.Log(), "missed heartbeats") {
		t.Error("the log does not give the reason")
	}
}

// FuzzFrames sends anything, before or after the handshake. The broker must hang up
// once the client has, without a panic.
func FuzzFrames(f *testing.F) {
	declared := frame(declarePublisher, 1, 1, uint8(0), "ref", "s")
	for _, seed := range [][]byte{
		slices.Concat(frame(peerProperties, 1, 1, pairs{"a", "b"}), frame(saslHandshake, 1, 2), frame(commandVersions, 1, 3, 1, deliver, uint16(1), uint16(2))),
		slices.Concat(declared, publishFrame(0, 1, "a", "b"), frame(querySequence, 1, 2, "ref", "s"), frame(deletePublisher, 1, 3, uint8(0))),
		slices.Concat(declared, frame(publish, 2, uint8(0), 1, uint64(9), "eu", uint8(0x80), uint16(1), 5, 5, 1, uint8(7))),
		slices.Concat(frame(subscribe, 1, 1, uint8(0), "s", absolute, uint64(0), uint16(5), pairs{"filter.0", "eu"}), frame(credit, 1, uint8(0), uint16(1)), frame(unsubscribe, 1, 2, uint8(0))),
		slices.Concat(frame(subscribe, 1, 1, uint8(0), "s", first, uint16(5), pairs{"single-active-consumer", "true", "name", "n"}), frame(consumerUpdate|response, 1, 1, ok, next)),
		slices.Concat(frame(storeOffset, 1, "n", "s", uint64(1)), frame(queryOffset, 1, 1, "n", "s"), frame(streamStats, 1, 2, "s"), frame(metadata, 1, 3, []string{"s"})),
		slices.Concat(frame(createSuperStream, 1, 1, "x", []string{"p"}, []string{"0"}, pairs{}), frame(route, 1, 2, "0", "x"), frame(partitions, 1, 3, "x"), frame(deleteSuperStream, 1, 4, "x")),
		slices.Concat(frame(create, 1, 1, "t", pairs{"max-age", "1s"}), frame(deleteStream, 1, 2, "t"), frame(heartbeat, 1), frame(closeConnection, 1, 3, ok, "bye")),
	} {
		f.Add(true, seed)
		f.Add(false, seed)
	}
	b := start(f)
	b.Declare("s", brokertest.Stream())
	f.Fuzz(func(t *testing.T, afterHandshake bool, input []byte) {
		r := dial(t, b)
		if afterHandshake {
			r.tuned("guest", 0, 0).expect(ok, open, "/")
		}
		logged := len(b.Log())
		_, _ = r.socket.Write(input) // The broker may have hung up already.
		_ = r.socket.(*net.TCPConn).CloseWrite()
		_, err := io.Copy(io.Discard, r.in)
		if errors.Is(err, os.ErrDeadlineExceeded) || strings.Contains(b.Log()[logged:], "Panic in") {
			t.Fatalf("%v\n%s", err, b.Log()[logged:])
		}
	})
}
