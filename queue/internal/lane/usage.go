package lane

// Used returns the bytes of all tails, cached blocks and outlines.
func (b *Budget) Used() int64 {
	return b.tails.used.Load() + b.cache.used.Load() + b.outlines.used.Load()
}
