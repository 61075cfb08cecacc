package amqp091

import (
	"errors"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/refusal"
)

// asProtocolError returns err as the client should see it.
func asProtocolError(err error) *amqp.Error {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*refusal.Error](err); ok {
		return &amqp.Error{Code: replyCode(e.Kind), Text: e.Text}
	}
	return &amqp.Error{Code: amqp.InternalError, Text: err.Error()}
}

func replyCode(kind refusal.Kind) amqp.ReplyCode {
	switch kind {
	case refusal.Disconnected:
		return amqp.ConnectionForced
	case refusal.Forbidden:
		return amqp.AccessRefused
	case refusal.NotFound:
		return amqp.NotFound
	case refusal.Locked:
		return amqp.ResourceLocked
	case refusal.Invalid:
		return amqp.PreconditionFailed
	case refusal.Exhausted:
		return amqp.ResourceError
	case refusal.NotAllowed:
		return amqp.NotAllowed
	case refusal.Unsupported:
		return amqp.NotImplemented
	default:
		return amqp.InternalError
	}
}

// blame names the method at fault in err, unless it names one already.
func blame(cause amqp.MethodID, err error) error {
	if err == nil {
		return nil
	}
	e := *asProtocolError(err)
	if e.Cause == 0 && e.Code != amqp.ConnectionForced {
		e.Cause = cause
	}
	return &e
}
