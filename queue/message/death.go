package message

import "github.com/warrenmq/warren/internal/codec"

// Reason is why a message left its queue without an ack, or was parked.
type Reason uint8

// The reasons.
const (
	Rejected Reason = iota
	Expired
	MaxLength
	DeliveryLimit
	// NoTarget is for a message of an outbox that reached no queue.
	NoTarget
	// TooLarge parks a forwarded message that exceeds its target's whole limit on bytes.
	TooLarge
	// Unframeable parks a message whose properties do not fit its consumer's frames.
	Unframeable
)

// String returns the reason as x-death spells it.
func (r Reason) String() string {
	return [...]string{"rejected", "expired", "maxlen", "delivery_limit", "no_target", "too_large", "headers_too_large"}[r]
}

// Death records that a message was dead-lettered.
type Death struct {
	Queue  string
	Reason Reason
	At     int64 // In Unix milliseconds.

	// These are the message's fields of the same names, which its death overwrote.
	Exchange, RoutingKey  []byte
	DeadLettered, SoleKey bool
}

func (d *Death) code(c *codec.Coder) {
	c.Texts(&d.Queue)
	codec.Uints(c, &d.Reason)
	codec.Ints(c, &d.At)
	c.Bytes(&d.Exchange)
	c.Bytes(&d.RoutingKey)
	c.Bools(&d.DeadLettered, &d.SoleKey)
	c.Require(d.Reason <= Unframeable)
}

// Append encodes the death as the value of a Died annotation.
func (d *Death) Append(b []byte) []byte {
	c := codec.Coder{Out: b}
	d.code(&c)
	return c.Out
}

// ParseDeath decodes the value of a Died annotation.
func ParseDeath(value []byte) (d Death, err error) {
	c := codec.Decoder(value)
	d.code(c)
	return d, c.In.Err()
}
