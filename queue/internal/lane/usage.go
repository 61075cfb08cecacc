package lane

// Used returns the bytes of all tails and cached blocks.
func (b *Budget) Used() int64 { return b.tails.used.Load() + b.cache.used.Load() }
