package forward

import (
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

const (
	// orphanLimit is how long the dead letters of a deleted queue wait for a route. Nobody
	// can purge them any more.
	orphanLimit = 24 * time.Hour
	// replacementLimit is how long dead letters that had other targets too wait for a deleted
	// one to be declared again.
	replacementLimit = time.Hour

	maxSamples = 1024
	// restFactor times the length of a search for routes passes before an idle courier makes
	// the next, so that a long waitlist and a busy topology do not take a processor.
	restFactor = 4
)

// routeSearch is what the last search for routes found out about the unrouted messages, so
// that a change which cannot concern them does not have them all read again.
type routeSearch struct {
	vhost  *topology.VHost
	config queue.Config
	// samples holds one message for each way of having no route. It is nil if they do not tell all.
	samples   map[string]queue.Message
	restUntil time.Time
}

func signature(m *queue.Message, found *route) string {
	return fmt.Sprintf("%q %q %q", m.Exchange, found.missing, found.keys)
}

func (s *routeSearch) note(m *queue.Message, found *route) {
	if s.samples == nil {
		return
	}
	key := signature(m, found)
	if _, known := s.samples[key]; found.byProperties || !known && len(s.samples) == maxSamples {
		s.samples = nil
	} else if !known {
		sample := *m
		sample.Body = nil
		s.samples[key] = sample
	}
}

// holds reports whether a parcel waits for a target that is missing.
func (r *round) holds(p *parcel) bool { return r.atLeastOnce(p) && r.holdsAny() }

func (r *round) holdsAny() bool {
	expired := r.source.DeletedAt != 0 && r.Clock.Now().Sub(time.UnixMilli(r.source.DeletedAt)) >= orphanLimit
	return !expired && r.vhost() != nil
}

// rerouteStrays finds new ways for the messages whose target has been deleted, and for those
// that had none. They are older than the outbox's, so they go first.
func (r *round) rerouteStrays() error {
	if r.searchIsDue() {
		began := time.Now()
		r.search = routeSearch{vhost: r.vhost(), config: r.source.Config, samples: map[string]queue.Message{}}
		if err := r.reroute(queue.Target{}, false); err != nil {
			return err
		}
		r.search.restUntil = time.Now().Add(restFactor * time.Since(began))
	}
	for _, target := range r.source.Waitlists {
		if target == (queue.Target{}) {
			continue
		}
		obstacle, now := r.obstacleAt(target), r.Clock.Now()
		if r.find(target) != nil {
			obstacle.goneSince = time.Time{}
			continue
		}
		justGone := obstacle.goneSince.IsZero()
		giveUp := !r.holdsAny() || !justGone && now.Sub(obstacle.goneSince) >= replacementLimit
		if obstacle.offer != nil || !justGone && !giveUp {
			continue
		}
		obstacle.goneSince = now
		if err := r.reroute(target, giveUp); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) searchIsDue() bool {
	last := &r.search
	switch {
	case !r.waitlisted[queue.Target{}] || !r.holdsAny() || r.source.Config != last.config:
		return true
	case r.vhost() == last.vhost:
		return false
	case last.samples == nil:
		return len(r.parcels) > 0 || time.Now().After(last.restUntil)
	}
	for key, sample := range last.samples {
		if _, found := r.findRoute(sample, true); !found.leadsNowhere() || found.byProperties || signature(&sample, &found) != key {
			return true
		}
	}
	last.vhost = r.vhost()
	return false
}

// reroute routes afresh those messages of a waitlist that no other target has or waits for.
// The rest would reach those twice, so they wait for their own to come back, or are given up.
func (r *round) reroute(target queue.Target, giveUp bool) error {
	for from := queue.MessageID(0); r.waitlisted[target] && r.ctx.Err() == nil; {
		parcels, err := r.readWaitlist(target, from, prefetch, creditBytes)
		if err != nil || len(parcels) == 0 {
			return err
		}
		from = parcels[len(parcels)-1].id + 1
		var lost, sole []*parcel
		for _, p := range parcels {
			if !p.reached {
				sole = append(sole, p)
			} else if giveUp || !r.holds(p) {
				p.lose(target, fmt.Sprintf("queue '%s' was deleted", target.Name))
				lost = append(lost, p)
			}
		}
		if err := r.settle(lost); err != nil {
			return err
		}
		if left, err := r.forward(sole); err != nil || len(left) > 0 {
			r.search.samples = nil
			return err
		}
	}
	return r.ctx.Err()
}
