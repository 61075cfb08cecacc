package wire

// LimitState says how many bytes of one kind of per-message state a queue may have and still get
// more, as far as the sender's memory goes. Zero lifts the limit, and so does the end of the epoch.
// It needs feature.Safekeeping.
func (b *Batch) LimitState(request RequestID, bytes int64) {
	b.add(OpLimitState, uint64(request), uint64(bytes))
}
