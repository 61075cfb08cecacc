package forward

import (
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// orphanLimit is how long the dead letters of a deleted queue wait for a route. Nobody
	// can purge them any more.
	orphanLimit = 24 * time.Hour
	// replacementLimit is how long dead letters that had other targets too wait for a deleted
	// one to be declared again.
	replacementLimit = time.Hour

	maxSamples = 1024
	// After a search for routes, an idle worker rests restFactor times as long as it took before
	// it searches again, so that a long waitlist and a busy topology do not take a processor.
	restFactor = 4
)

// routeSearch is what the last search for routes found out about the unrouted messages, so
// that a change which cannot concern them does not have them all read again.
type routeSearch struct {
	vhost  *topology.VHost
	config wire.Config
	// samples holds one message for each way of having no route. It is nil if such samples
	// cannot stand for all the messages: there are too many, or properties decide a route.
	samples   map[string]message.Message
	restUntil time.Time
}

func signature(m *message.Message, found *route) string {
	return fmt.Sprintf("%q %q %q", m.Exchange, found.missing, found.keys)
}

func (s *routeSearch) note(m *message.Message, found *route) {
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

// holds reports whether a message waits for a target that is missing.
func (w *worker) holds(m *outgoing) bool { return w.atLeastOnce(m) && w.holdsAny() }

func (w *worker) holdsAny() bool {
	expired := w.state.DeletedAt != 0 && w.shardTime().Sub(time.UnixMilli(w.state.DeletedAt)) >= orphanLimit
	return !expired && w.vhost() != nil
}

// rerouteWaitlists finds new ways for the messages whose target has been deleted, and for those
// that had none. They are older than the outbox's, so they go first.
func (w *worker) rerouteWaitlists() error {
	if w.searchIsDue() {
		began := time.Now()
		w.search = routeSearch{vhost: w.vhost(), config: w.state.Config, samples: map[string]message.Message{}}
		if err := w.reroute(wire.Target{}, false); err != nil {
			return err
		}
		w.search.restUntil = time.Now().Add(restFactor * time.Since(began))
	}
	for _, target := range w.state.Waitlists {
		if target == (wire.Target{}) {
			continue
		}
		retry, now := w.retryOf(target), w.shardTime()
		if w.find(target) != nil {
			retry.goneSince = time.Time{}
			continue
		}
		justGone := retry.goneSince.IsZero()
		giveUp := !w.holdsAny() || !justGone && now.Sub(retry.goneSince) >= replacementLimit
		if retry.offer != nil || !justGone && !giveUp {
			continue
		}
		retry.goneSince = now
		if err := w.reroute(target, giveUp); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) searchIsDue() bool {
	last := &w.search
	switch {
	case !w.waitlisted[wire.Target{}] || !w.holdsAny() || w.state.Config != last.config:
		return true
	case w.vhost() == last.vhost:
		return false
	case last.samples == nil:
		return len(w.held) > 0 || time.Now().After(last.restUntil)
	}
	for key, sample := range last.samples {
		if _, found := w.findRoute(sample, true); !found.leadsNowhere() || found.byProperties || signature(&sample, &found) != key {
			return true
		}
	}
	last.vhost = w.vhost()
	return false
}

// reroute routes afresh those messages of a waitlist that no other target has or waits for.
// The rest would reach those twice, so they wait for their own to come back, or are given up.
func (w *worker) reroute(target wire.Target, giveUp bool) error {
	for from := wire.MessageID(0); w.waitlisted[target] && w.ctx.Err() == nil; {
		messages, err := w.readWaitlist(target, from, prefetch, creditBytes)
		if err != nil || len(messages) == 0 {
			return err
		}
		from = messages[len(messages)-1].ID + 1
		var lost, sole []*outgoing
		for _, m := range messages {
			if !m.reached {
				sole = append(sole, m)
			} else if giveUp || !w.holds(m) {
				m.lose(target, fmt.Sprintf("queue '%s' was deleted", target.Name))
				lost = append(lost, m)
			}
		}
		if err := w.settle(lost); err != nil {
			return err
		}
		if left, err := w.forward(sole); err != nil || len(left) > 0 {
			w.search.samples = nil
			return err
		}
	}
	return w.ctx.Err()
}
