package core

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
)

const (
	longestExpiration = 315_360_000_000 // Ten years, in milliseconds.
	longestSchedule   = 366 * 24 * time.Hour
)

// describe checks the properties of a message that the session publishes, and
// sets the fields of m that come from them. m borrows p's bytes.
func (s *Session) describe(m *message.Message, p *amqp.Properties) (err error) {
	m.Format, m.Properties, m.Persistent = message.AMQP091, p.Raw(), p.Persistent()
	m.HasPriority, m.Priority = p.Has(amqp.Priority), p.Priority()
	m.TTL, m.DeliverAt, m.BCC = message.Limit{}, 0, nil
	if p.Has(amqp.UserID) && string(p.Text(amqp.UserID)) != s.user && !s.principal.HasTag(s.core.State(), "impersonator") {
		return refusal.Errorf(refusal.Invalid, "user_id property set to '%s' but authenticated user was '%s'", p.Text(amqp.UserID), s.user)
	}
	if p.Has(amqp.Expiration) {
		if m.TTL, err = parseExpiration(p.Text(amqp.Expiration)); err != nil {
			return err
		}
	}
	if at, ok := format.Describe(m, p.Headers()); ok {
		m.DeliverAt, err = parseDeliverAt(at, s.core.clock.Now())
	}
	return err
}

// RestoreTTL gives a stored message its whole expiration again. A queue shortens or sets a
// message's TTL to keep its deadline, which holds only in that queue.
func RestoreTTL(m *message.Message) {
	var p amqp.Properties
	if m.TTL = (message.Limit{}); p.Index(m.Properties) == nil && p.Has(amqp.Expiration) {
		m.TTL, _ = parseExpiration(p.Text(amqp.Expiration)) // It was checked when it was published.
	}
}

func parseExpiration(text []byte) (message.Limit, error) {
	millis, err := strconv.ParseInt(string(text), 10, 64)
	var reason string
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		reason = "no_integer"
	case millis < 0:
		reason = "{value_negative," + string(text) + "}"
	case millis > longestExpiration:
		reason = "{value_too_large," + string(text) + "}"
	default:
		return message.Limit{Value: millis, Set: true}, nil
	}
	return message.Limit{}, refusal.Errorf(refusal.Invalid, "invalid expiration '%s': %s", text, reason)
}

// parseDeliverAt returns Unix milliseconds. A time in the past means at once.
func parseDeliverAt(v amqp.Value, now time.Time) (int64, error) {
	millis, ok := v.Int()
	if seconds, isTime := v.Timestamp(); isTime {
		millis, ok = int64(min(uint64(seconds), math.MaxInt64/1000))*1000, true
	}
	if !ok {
		return 0, refusal.Errorf(refusal.Invalid, "invalid header 'x-deliver-at': expected Unix milliseconds as an integer, or a timestamp, but got a value of type '%s'", v.Kind())
	}
	if millis > now.Add(longestSchedule).UnixMilli() {
		return 0, refusal.Errorf(refusal.Invalid, "invalid header 'x-deliver-at': %d ms is more than a year ahead", millis)
	}
	return max(millis, 0), nil
}

// hideBCC moves the BCC header out of m's properties, which p indexes, to where
// only dead-lettering sees it.
func hideBCC(m *message.Message, p *amqp.Properties) {
	keys, _ := p.Headers().Get("BCC")
	for key := range keys.Items() {
		if text, ok := key.Text(); ok {
			m.BCC = append(m.BCC, text)
		}
	}
	m.Properties = p.AppendEdited(nil, amqp.Edit{RemoveHeaders: []string{"BCC"}})
}
