//go:build unix

package main

import (
	"math/rand/v2"
	"time"
)

// Simulated time is free, and messages are not. So simulated clients work slowly, except
// around the moment of a fault, which should find publishes at every stage of their way.
const (
	simulatedSlowdown = 5
	burstInterval     = 40 * time.Millisecond
	idleBurstInterval = 2000 * time.Millisecond
	// A stirred publisher sends a burst within commitTime, and a fault follows within as long again.
	commitTime = 8 * time.Millisecond
)

// paced returns the wait between two of a client's actions.
func (r *round) paced(d time.Duration) time.Duration {
	if r.simulate {
		return d * simulatedSlowdown
	}
	return d
}

// stir gets traffic under way, if none is.
func (r *round) stir() {
	if r.simulate && time.Since(r.lastStirred) > 2*commitTime {
		r.lastStirred = time.Now()
		r.stirred.Raise()
		time.Sleep(r.between(0, 2*commitTime))
	}
}

// pacer tells a publisher when to send a burst.
type pacer struct {
	round *round
	*time.Timer
	stirred <-chan struct{}
	// hurried counts the bursts that are still to follow a stir: one before the fault, and one after.
	hurried int
}

func (r *round) newPacer() *pacer {
	return &pacer{round: r, Timer: time.NewTimer(rand.N(burstInterval)), stirred: r.stirred.Next()}
}

// hurry follows a receive from stirred.
func (p *pacer) hurry() {
	p.stirred, p.hurried = p.round.stirred.Next(), 1
	p.Reset(rand.N(commitTime))
}

// rewind follows a receive from C.
func (p *pacer) rewind() {
	if p.hurried--; p.hurried >= 0 || !p.round.simulate {
		p.Reset(burstInterval)
	} else {
		p.Reset(idleBurstInterval/2 + rand.N(idleBurstInterval))
	}
}

// await waits for the next burst, and reports whether the visit goes on.
func (p *pacer) await(v *visit) bool {
	for {
		select {
		case <-p.C:
			p.rewind()
			return true
		case <-p.stirred:
			p.hurry()
		case <-v.broken:
			return true // The next call says why.
		case <-v.ctx.Done():
			return false
		}
	}
}

// rest waits between two of an operator's actions, unless the connection ends first.
func (v *visit) rest(d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-wake:
	case <-v.broken:
	case <-v.ctx.Done():
	}
}
