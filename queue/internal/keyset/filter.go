package keyset

import "encoding/binary"

const (
	filterBlockBytes = 64
	filterBlockWords = filterBlockBytes / 8

	// A large run's filter takes 1.5 bytes a key, and lets about 1 absent key in 200 pass. A
	// small run is asked as often and has few keys, so it gets 2.5 bytes, for 1 in 4,000.
	keysPerBlock, keysPerBlockIfSmall = 44, 26
	smallRunSegments                  = 16
)

// filter is a blocked Bloom filter. A key sets one bit in each little-endian word of one block,
// so that a test touches one cache line.
type filter []byte

// filterBits is where a key lies in any filter.
type filterBits struct {
	block uint64 // A hash, to be scaled.
	bits  uint64 // Six bits for each word.
}

// bitsOf mixes again, because the hashes in one segment all start alike.
func bitsOf(hash uint64) filterBits {
	block := mix(hash)
	return filterBits{block, mix(block)}
}

func newFilter(hashes []uint64, runSegments uint64) filter {
	perBlock := keysPerBlock
	if runSegments <= smallRunSegments {
		perBlock = keysPerBlockIfSmall
	}
	f := make(filter, (len(hashes)/perBlock+1)*filterBlockBytes)
	for _, hash := range hashes {
		b := bitsOf(hash)
		block := f.block(&b)
		for word := range filterBlockWords {
			bit := b.bits >> (6 * word) & 63
			block[8*word+int(bit/8)] |= 1 << (bit % 8)
		}
	}
	return f
}

func (f filter) block(b *filterBits) *[filterBlockBytes]byte {
	return (*[filterBlockBytes]byte)(f[scale(b.block, uint64(len(f)/filterBlockBytes))*filterBlockBytes:])
}

// mayHave has no branch on what it loads, so the processor can fetch several filters at once.
func (f filter) mayHave(b *filterBits) bool {
	block, all, bits := f.block(b), uint64(1), b.bits
	for word := range filterBlockWords {
		all &= binary.LittleEndian.Uint64(block[8*word:]) >> (bits & 63)
		bits >>= 6
	}
	return all != 0
}
