package stream

import (
	"fmt"

	"github.com/warrenmq/warren/internal/streamwire"
)

// newestVersion returns the highest version of a command that clients may send.
func newestVersion(k streamwire.Key) uint16 {
	if k == streamwire.KeyPublish {
		return 2
	}
	return 1
}

// closeError is an error that ends a connection with a Close frame.
type closeError struct {
	code   streamwire.Code
	reason string
}

func (f *closeError) Error() string { return f.reason }

// request is a frame from a client. A handler reads its fields, and checks err before it acts.
type request struct {
	streamwire.Fields
	key         streamwire.Key
	version     uint16
	correlation uint32
}

func (r *request) err() error {
	if r.Short {
		return &closeError{streamwire.CodeUnknownFrame, fmt.Sprintf("the frame of command %#04x ends before its fields do", uint16(r.key))}
	}
	return nil
}

func (r *request) response(c streamwire.Code) streamwire.Frame {
	return streamwire.NewFrame(r.key | streamwire.ResponseBit).U32(r.correlation).Code(c)
}
