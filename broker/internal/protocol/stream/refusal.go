package stream

import (
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/streamwire"
)

// codeError is a code that says all there is to say.
type codeError streamwire.Code

func (r codeError) Error() string { return fmt.Sprintf("response code %#02x", uint16(r)) }

func invalid(format string, args ...any) error {
	return refusal.Errorf(refusal.Invalid, format, args...)
}

// warn logs a refusal, at most ten a second, so that no client can flood the log.
func (c *conn) warn(message string, attributes ...any) {
	const millisApart = 100
	if now, last := time.Now().UnixMilli(), c.warnedAt.Load(); now-last >= millisApart && c.warnedAt.CompareAndSwap(last, now) {
		c.log.Warn(message, attributes...)
	}
}

// codeOf returns the answer to a request. Responses carry no text, so the log gets
// the reason wherever the code does not give it.
func (c *conn) codeOf(r *request, err error) streamwire.Code {
	if err == nil {
		return streamwire.CodeOK
	} else if plain, ok := errors.AsType[codeError](err); ok {
		return streamwire.Code(plain)
	} else if errors.Is(err, core.ErrSuperStreamExists) {
		return streamwire.CodeStreamExists
	}
	outcome := streamwire.CodeStreamUnavailable
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		switch refused.Kind {
		case refusal.NotFound, refusal.Locked:
			return streamwire.CodeNoStream
		case refusal.Forbidden:
			outcome = streamwire.CodeAccessRefused
		case refusal.Unavailable:
		default:
			outcome = streamwire.CodePreconditionFailed
		}
	}
	if c.ctx.Err() == nil {
		c.warn("Refusing a stream command", "command", uint16(r.key), "user", c.client.user, "reason", fmt.Sprintf("%.1000s", err))
	}
	return outcome
}
