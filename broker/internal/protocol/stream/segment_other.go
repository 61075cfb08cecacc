//go:build !linux

package stream

import "net"

// limitSegments works around a stall that has been seen only on Linux.
func limitSegments(net.Listener) {}
