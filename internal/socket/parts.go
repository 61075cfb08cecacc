package socket

import "net"

// mostParts may take the short cut together.
const mostParts = 4

// WriteParts writes the parts one after another, without copying them together. It changes the list.
func (d *Direct) WriteParts(parts net.Buffers) (int64, error) {
	size, written := 0, 0
	for _, part := range parts {
		size += len(part)
	}
	if d.raw != nil && size <= largestCall && len(parts) <= mostParts {
		// An error is left for the write of the rest to find.
		_ = d.raw.Write(func(fd uintptr) bool { written = writeParts(fd, parts); return true })
	}
	if written == size {
		return int64(size), nil
	}
	skip := written
	for ; len(parts[0]) <= skip; parts = parts[1:] {
		skip -= len(parts[0])
	}
	parts[0] = parts[0][skip:]
	n, err := parts.WriteTo(d.conn)
	return int64(written) + n, err
}
