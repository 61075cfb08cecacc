package migrate

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/internal/clock"
)

// Two runs that moved one queue would mix its order, and the first to finish would take the
// rescue queue from under the other. So a run holds an exclusive queue in the virtual host
// that it works on. The source deletes that with the connection, however the run ends.
const (
	lockName = rescuePrefix + "lock"
	// lockWait gives the source time to notice that the last run's connection has ended.
	lockWait = 3 * time.Second
	lockPoll = 100 * time.Millisecond
)

var errOtherRun = errors.New(`another run is at work in this vhost. If that one is dead, the source drops its connection "warren migrate" after about 3 minutes`)

// lock fails if another run has the virtual host. Any other refusal, such as for lack of
// permission, is kept in noLock, because only a rescue queue cannot do without the lock.
func (s *source) lock(ctx context.Context) error {
	for deadline := time.Now().Add(lockWait); s.lockedAt.IsZero() && s.noLock == nil; {
		err := s.withChannel(s.declareLock)
		refused, _ := errors.AsType[*amqpclient.Refusal](err)
		switch {
		case err == nil:
			s.lockedAt = time.Now()
		case refused == nil:
			return err
		case refused.Code != amqp.ResourceLocked:
			s.noLock = err
		case time.Now().After(deadline):
			return errOtherRun
		case !clock.Sleep(ctx, lockPoll):
			return ctx.Err()
		}
	}
	return nil
}

func (s *source) declareLock() error {
	classic := amqp.Table{{Name: "x-queue-type", Value: amqp.String("classic")}}
	_, err := amqpclient.Call[*amqp.QueueDeclareOK](s.Conn, &amqp.QueueDeclare{Queue: lockName, Exclusive: true, Arguments: classic})
	return err
}

// renewLock uses the lock's queue, which a policy of the user's may give an expiry.
func (s *source) renewLock() error {
	if s.lockedAt.IsZero() {
		return nil
	}
	return s.declareLock()
}

// unlock spares the next connection the wait for the source to delete the queue.
func (s *source) unlock() error {
	if s.lockedAt.IsZero() {
		return nil
	}
	return s.withChannel(func() error {
		_, err := amqpclient.Call[*amqp.QueueDeleteOK](s.Conn, &amqp.QueueDelete{Queue: lockName})
		return err
	})
}
