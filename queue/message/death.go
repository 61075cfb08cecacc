package message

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
