package socket_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/socket"
)

func TestPartsArriveWholeWhenTheSocketTakesOnlySomeAtOnce(t *testing.T) {
	sender, receiver := pair(t)
	must(t, sender.(*net.TCPConn).SetWriteBuffer(64<<10))
	received := make(chan []byte, 1)
	go func() {
		all, _ := io.ReadAll(receiver) // A failure leaves it short.
		received <- all
	}()

	source := rand.NewChaCha8([32]byte{})
	direct, random := socket.New(sender), rand.New(source)
	var sent []byte
	for range 40 {
		parts := make(net.Buffers, random.IntN(6))
		for i := range parts {
			parts[i] = make([]byte, random.IntN(3)*random.IntN(70<<10))
			_, _ = source.Read(parts[i]) // It cannot fail.
		}
		whole := slices.Concat(parts...)
		sent = append(sent, whole...)
		if n, err := direct.WriteParts(parts); err != nil || n != int64(len(whole)) {
			t.Fatalf("wrote %d of %d bytes: %v", n, len(whole), err)
		}
	}
	must(t, sender.Close())
	if got := <-received; !bytes.Equal(got, sent) {
		t.Errorf("the %d bytes that came are not the %d that were sent", len(got), len(sent))
	}
	if _, err := direct.WriteParts(net.Buffers{[]byte("late")}); err == nil {
		t.Error("a write to a closed connection succeeded")
	}
}
