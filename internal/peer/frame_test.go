package peer

import (
	"bytes"
	"crypto/tls"
	"testing"
)

// TLSFromSecret lets a test speak to a mesh by hand.
func TLSFromSecret(secret string) (*tls.Config, error) { return tlsFromSecret(secret) }

// HelloFrame is a well-formed hello of the given version.
func HelloFrame(version byte) []byte {
	payload := hello{name: "x"}.encode()
	payload[0] = version
	return append(appendHeader(nil, frame{kind: kindHello}, len(payload)), payload...)
}

func FuzzFrames(f *testing.F) {
	f.Add(HelloFrame(1))
	f.Add(append(HelloFrame(2), appendHeader(nil, frame{kind: kindCall, call: 7}, 0)...))
	f.Add(appendHeader(nil, frame{kind: kindMessage}, maxHelloBytes+1))
	f.Fuzz(func(t *testing.T, input []byte) {
		frames := frameReader{from: bytes.NewReader(input)}
		var again []byte
		for {
			got, err := frames.next(maxHelloBytes)
			if err != nil {
				break
			}
			again = append(appendHeader(again, got, len(got.payload)), got.payload...)
			if h, err := decodeHello(got); err == nil {
				if same, err := decodeHello(frame{kind: kindHello, payload: h.encode()}); err != nil || same != h {
					t.Fatalf("%+v came back as %+v, %v", h, same, err)
				}
			}
		}
		if !bytes.HasPrefix(input, again) {
			t.Fatal("the frames are not what was sent")
		}
	})
}

func BenchmarkKeyDerivation(b *testing.B) {
	for b.Loop() {
		if _, err := tlsFromSecret("secret"); err != nil {
			b.Fatal(err)
		}
	}
}
