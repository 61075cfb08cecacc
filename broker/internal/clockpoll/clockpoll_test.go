package clockpoll_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/clockpoll"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/test/manualclock"
)

const (
	day = 24 * time.Hour
	// These two stand for a node's skew when it gives none.
	down, older = time.Duration(1), time.Duration(2)
)

// skews holds how far each clock is ahead of the true time. Node "a" is the one that polls.
type skews map[string]time.Duration

func TestAgreedTimeMovesOnlyAsFarAsAMajoritySays(t *testing.T) {
	for name, c := range map[string]struct {
		steps           []skews
		atLeast, atMost time.Duration
	}{
		"its own clock is ahead":        {steps: []skews{{"a": day, "b": 0, "c": 0}}},
		"its own clock is behind":       {steps: []skews{{"a": -day, "b": 0, "c": 0}}},
		"all differ":                    {[]skews{{"a": 0, "b": time.Hour, "c": day}}, time.Hour, time.Hour},
		"two of five are ahead":         {steps: []skews{{"a": day, "b": day, "c": 0, "d": 0, "e": 0}}},
		"all are set ahead":             {[]skews{{"a": 0, "b": 0, "c": 0}, {"a": day, "b": day, "c": day}}, day, day},
		"most are set back":             {[]skews{{"a": 0, "b": 0, "c": 0}, {"a": 0, "b": -day, "c": -day}}, -day, -day},
		"one after the other is wrong":  {steps: []skews{{"a": 0, "b": day, "c": 0}, {"a": day, "b": 0, "c": 0}}},
		"one is down and one goes back": {steps: []skews{{"a": 0, "b": 0, "c": 0}, {"a": 0, "b": -day, "c": down}}},
		"it is cut off and set ahead":   {steps: []skews{{"a": 0, "b": 0, "c": 0}, {"a": day, "b": down, "c": down}}},
		"it starts beside one other":    {[]skews{{"a": day, "b": 0, "c": down}}, 0, day},
		"the others cannot tell":        {[]skews{{"a": day, "b": older, "c": older}}, day, day},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				present, own := c.steps[0], &manualclock.Skewed{Clock: clock.System{}}
				own.SetSkew(present["a"])
				names := slices.Sorted(maps.Keys(present))
				poll, err := clockpoll.Start(t.Context(), clockpoll.Options{
					Self: "a", Clock: own, Log: slog.New(slog.DiscardHandler),
					Members: func() (all, voters []string) { return names, names },
					Ask: func(_ context.Context, node string) (clockpoll.Answer, error) {
						mu.Lock()
						defer mu.Unlock()
						failure := map[time.Duration]error{down: errors.New("down"), older: clockpoll.ErrCannotTell}
						return clockpoll.Answer{Wall: time.Now().Round(0).Add(present[node])}, failure[present[node]]
					},
				})
				if err != nil {
					t.Fatal(err)
				}
				go poll.Run(t.Context())
				for _, step := range c.steps {
					mu.Lock()
					present = step
					own.SetSkew(step["a"])
					mu.Unlock()
					time.Sleep(time.Minute) // The bubble's time, which takes none.
				}
				now := poll.Now()
				if atLeast, atMost := time.Until(now.AtLeast), time.Until(now.AtMost); atLeast != c.atLeast || atMost != c.atMost {
					t.Errorf("the agreed time is %v to %v ahead, want %v to %v", atLeast, atMost, c.atLeast, c.atMost)
				}
			})
		})
	}
}
