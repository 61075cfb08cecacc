//go:build linux

package main

import (
	"net"
	"sync"
	"time"
)

const (
	linkReadBytes = 256 << 10
	// linkReads may be under way in one direction. Loopback cannot carry so many in the time of a delay.
	linkReads = 256
)

// delayLinks passes each connection of a listener on to an address, and holds its bytes back
// for the delay in each direction. It returns once the listener is closed.
func (d *delays) delayLinks(listener net.Listener, address string, delay time.Duration) {
	buffers := &sync.Pool{New: func() any { return new([linkReadBytes]byte) }}
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		called, err := net.Dial("tcp", address)
		if err != nil {
			_ = caller.Close() // The node is not up, and its peer will try again.
			continue
		}
		go d.delayBytes(caller, called, delay, buffers)
		go d.delayBytes(called, caller, delay, buffers)
	}
}

// delayBytes closes to once from has ended, which ends the other direction too.
func (d *delays) delayBytes(from, to net.Conn, delay time.Duration, buffers *sync.Pool) {
	defer func() { _ = to.Close() }() // Its node may have gone.
	reads := make(chan timed[[]byte], linkReads)
	go func() {
		defer close(reads)
		for {
			buffer := buffers.Get().(*[linkReadBytes]byte)
			n, err := from.Read(buffer[:])
			if err != nil {
				return
			}
			reads <- timed[[]byte]{buffer[:n], time.Now().Add(delay)}
		}
	}()
	actWhenDue(d, reads, func(read []byte) {
		_, _ = to.Write(read) // The other direction meets the same failure.
		buffers.Put((*[linkReadBytes]byte)(read[:linkReadBytes]))
	})
}
