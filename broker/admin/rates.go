package admin

import "time"

// Details stands beside a number and says how it changes.
type Details struct {
	// Rate is the change per second over the last five to ten seconds.
	Rate float64 `json:"rate"`
	*Trend
}

// Trend is a number's past, given when History asks for it.
type Trend struct {
	// Samples are ordered newest first.
	Samples []Sample `json:"samples"`
	Avg     float64  `json:"avg"`
	AvgRate float64  `json:"avg_rate"`
}

// Sample is a number's value at a time in Unix milliseconds.
type Sample struct {
	Sample    int64 `json:"sample"`
	Timestamp int64 `json:"timestamp"`
}

// Span asks for a sample every Step over the last Age. The zero Span asks for none.
type Span struct {
	Age, Step time.Duration
}

// History says which numbers should come with samples.
type History struct {
	Lengths, MessageRates Span
}

// Depth counts the messages in one queue or in many.
type Depth struct {
	Messages        int64   `json:"messages"`
	MessagesDetails Details `json:"messages_details"`
	Ready           int64   `json:"messages_ready"`
	ReadyDetails    Details `json:"messages_ready_details"`
	Unacked         int64   `json:"messages_unacknowledged"`
	UnackedDetails  Details `json:"messages_unacknowledged_details"`
}

// Flow counts what queues, or the clients of a channel or a cluster, have done
// with messages since their nodes started. It maps each counter's name to an
// int64, and the name followed by "_details" to its Details.
type Flow map[string]any
