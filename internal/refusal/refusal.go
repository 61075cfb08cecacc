// Package refusal is how the broker says no to a client or an operator, in no
// protocol's words. Each protocol maps a Kind to its own codes. Any other error
// is a fault of the broker, not of the request.
package refusal

import (
	"errors"
	"fmt"
	"strconv"
)

// Kind says what is wrong with a request.
type Kind uint16

// The numbers are part of the topology's snapshot, which remembers the answers to
// recent proposals, so they cannot change.
const (
	// Disconnected is for a client that the broker closes, or turns away, through no fault of its own.
	Disconnected Kind = 320
	// Forbidden is for a principal that lacks a permission, or a thing that is in exclusive use.
	Forbidden Kind = 403
	NotFound  Kind = 404
	// Locked is for a queue that belongs to another connection, or to one consumer.
	Locked Kind = 405
	// Invalid is for a request that is malformed, or that conflicts with what exists.
	Invalid Kind = 406
	// Exhausted is for a client that holds more memory than one client may.
	Exhausted Kind = 506
	// NotAllowed is for a client that may not connect, or may not open anything more.
	NotAllowed  Kind = 530
	Unsupported Kind = 540
	// Unavailable is for a request that may succeed later or on another node.
	Unavailable Kind = 541
)

// String returns the name that operators know from RabbitMQ's logs.
func (k Kind) String() string {
	switch k {
	case Disconnected:
		return "CONNECTION_FORCED"
	case Forbidden:
		return "ACCESS_REFUSED"
	case NotFound:
		return "NOT_FOUND"
	case Locked:
		return "RESOURCE_LOCKED"
	case Invalid:
		return "PRECONDITION_FAILED"
	case Exhausted:
		return "RESOURCE_ERROR"
	case NotAllowed:
		return "NOT_ALLOWED"
	case Unsupported:
		return "NOT_IMPLEMENTED"
	case Unavailable:
		return "INTERNAL_ERROR"
	}
	return strconv.Itoa(int(k))
}

// Error is a refusal. Its text is fit to show to the client.
type Error struct {
	Kind Kind
	Text string
}

// Errorf returns a refusal of the given kind.
func Errorf(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Kind.String() + " - " + e.Text }

// KindOf returns the kind of the refusal in err, or 0 if there is none.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return 0
}
