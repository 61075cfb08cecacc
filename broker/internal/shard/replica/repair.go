package replica

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// A repair that has to wait is tried again, ever more slowly.
	firstRepairPause   = 5 * time.Millisecond
	longestRepairPause = time.Second
	// refusedReadPatience is how long a disk must go on refusing a read for its records to be lost.
	refusedReadPatience = 500 * time.Millisecond
	// readerPatience is how long ViewMessages waits for one repair.
	readerPatience = 5 * time.Second
)

var (
	errMayPass    = errors.New("the disk may yet read them")
	errFirstLevel = errors.New("no member can be asked at the first feature level")
)

// repairer deals with the damage that anyone has met in a replica's store. Its goroutine also scrubs.
type repairer struct {
	replica *Replica
	found   wake.Signal
	unsaved atomic.Bool // A repair or a loss is in no checkpoint yet.
	running sync.WaitGroup

	mu         sync.Mutex
	unrepaired map[damagedPlace]time.Time // When each was first found so.
}

type damagedPlace struct {
	path   string
	offset int64
}

func (p *repairer) start() { p.running.Go(p.run) }

func (p *repairer) run() {
	r := p.replica
	r.scrub.load()
	var retry <-chan time.Time
	for pause := firstRepairPause; ; {
		select {
		case <-r.open.Done():
			return
		case <-r.scrub.turn:
			r.scrub.step()
			continue
		case <-p.found:
			pause = firstRepairPause
		case <-retry:
			pause = min(2*pause, longestRepairPause)
		}
		began := time.Now()
		if retry = nil; !p.pass() {
			retry = time.After(pause + time.Since(began))
		}
		p.save()
	}
}

// pass reports whether it has left no suspect.
func (p *repairer) pass() (done bool) {
	r := p.replica
	if r.fetching.Load() {
		return false // The gaps of a catch-up are not in the lanes yet.
	}
	done = true
	for _, span := range r.store.Suspects() {
		done = r.open.Err() == nil && p.settle(span) && done
	}
	if done {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unrepaired = nil
	}
	return done
}

// settle repairs a span, or has the shard give it up. It reports whether the span is sound.
func (p *repairer) settle(span queue.StoredSpan) bool {
	r := p.replica
	applied := r.Applied()
	damage, others, err := p.repair(span)
	switch {
	case err != nil:
		r.haltIfDamaged(err)
	case damage == nil:
		return true
	case r.FeatureLevel() < feature.Safekeeping:
		if !r.onlyCopy() {
			r.halt(damage) // The whole replica is copied again.
		}
	case r.Leading() && p.mayGiveUp(damage, &others, applied) == nil:
		r.inbox.add(0, func(b []byte) []byte { return wire.AppendLoss(b, codec.Encode(damage.Code)) })
	}
	return false
}

// repair patches a span for as long as anyone supplies records. It returns the first damage that
// is left, and what the other members said of it.
func (p *repairer) repair(span queue.StoredSpan) (damage *queue.Damage, others poll, err error) {
	r := p.replica
	own := false // The repairer and a stalled entry may both be at the same block.
	for patched := (*queue.Damage)(nil); ; patched = damage {
		var request, supply []byte
		mayAsk := false
		err = r.exclusively(func() (err error) {
			if damage, err = r.store.Probe(span); damage != nil {
				request, mayAsk = r.store.Request(damage), r.machine.FeatureLevel() >= feature.Safekeeping
				supply, _, err = r.store.Supply(request) // They may still be in memory.
			}
			return err
		})
		if err == nil && patched != nil && (damage == nil || placeOf(damage) != placeOf(patched)) {
			if damage != nil && damage.First < patched.End && patched.First < damage.End {
				p.noteUnrepaired(damage)
				return damage, poll{missing: fmt.Errorf("the repair cannot be read back: %w", damage)}, nil
			}
			if own {
				r.set.options.Meter.BlocksRepaired.Add(1)
				r.set.options.Log.Warn("Damaged messages were repaired from a sound copy", "shard", r.id, "error", patched)
			}
		}
		if damage == nil || err != nil {
			return nil, poll{}, err
		} else if !mayAsk {
			return damage, poll{missing: errFirstLevel}, nil
		}
		if supply == nil {
			if others = r.poll(request); others.supply == nil {
				p.noteUnrepaired(damage)
				return damage, others, nil
			}
			supply = others.supply
		}
		err = r.exclusively(func() (err error) {
			own, err = r.store.Patch(damage, supply)
			return err
		})
		if err != nil {
			return damage, poll{missing: err}, nil // As on a full disk.
		}
		p.unsaved.Store(true)
	}
}

func placeOf(d *queue.Damage) damagedPlace { return damagedPlace{d.Path, d.Offset} }

// noteUnrepaired sets the bytes aside, the first time that nobody has supplied their records.
func (p *repairer) noteUnrepaired(damage *queue.Damage) {
	r := p.replica
	p.mu.Lock()
	_, known := p.unrepaired[placeOf(damage)]
	if p.unrepaired == nil {
		p.unrepaired = map[damagedPlace]time.Time{}
	}
	if !known {
		p.unrepaired[placeOf(damage)] = time.Now()
	}
	p.mu.Unlock()
	if !known {
		r.set.options.Log.Error("Stored messages are damaged, and no sound copy has been found so far",
			"shard", r.id, "error", damage, "set_aside", r.setAside(damage))
	}
}

// mayGiveUp returns why the records must not be given up yet, or nil.
func (p *repairer) mayGiveUp(damage *queue.Damage, others *poll, index uint64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if since, known := p.unrepaired[placeOf(damage)]; damage.MayPass() && (!known || time.Since(since) < refusedReadPatience) {
		return errors.Join(errMayPass, others.missing)
	}
	return others.mayYetHave(index)
}

// save starts a checkpoint if a repair or a loss needs one. It does not block.
func (p *repairer) save() {
	if r := p.replica; p.unsaved.Load() {
		r.checkpoints.inBackground(true, func(bool) (bool, error) {
			p.unsaved.Store(false)
			err := r.journal.checkpoint()
			if err != nil {
				p.unsaved.Store(true)
			}
			return true, err
		})
	}
}

// ViewMessages is View for a function that reads messages. If that meets damage, it is called
// again once the damage has been repaired or given up.
func (r *Replica) ViewMessages(f func(*queue.Machine) error) error {
	var last queue.StoredSpan
	var since time.Time
	for pause := firstRepairPause; ; pause = min(2*pause, longestRepairPause) {
		err := r.View(f)
		damage, damaged := errors.AsType[*queue.Damage](err)
		if !damaged {
			return err
		} else if damage.Span != last {
			last, since, pause = damage.Span, time.Now(), firstRepairPause
		}
		if time.Since(since) > readerPatience || !clock.Sleep(r.open, pause) {
			return err
		}
	}
}
