package cluster

import (
	"context"
	"time"

	"github.com/warrenmq/warren/broker/internal/clockpoll"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
)

// startClockPoll must come before the replicas open. A shard that began on a guess would
// later jump to the right time, and expire what it had stored meanwhile.
func (c *Cluster) startClockPoll(ctx context.Context) error {
	if c.mesh == nil {
		return nil
	}
	poll, err := clockpoll.Start(ctx, clockpoll.Options{
		Self: c.name, Clock: c.settings.Clock, Members: c.clockMembers, Ask: c.askTime, Log: c.log,
	})
	if err == nil {
		c.clocks.Store(poll)
		c.workers.Go(func() { poll.Run(c.ctx) })
	}
	return err
}

// clockMembers lets the topology's voters decide, since a node serves only while it reaches most of those.
func (c *Cluster) clockMembers() (all, voters []string) {
	for _, m := range c.group.Load().Status().Members {
		if all = append(all, m.Name); m.Voter {
			voters = append(voters, m.Name)
		}
	}
	return all, voters
}

func (c *Cluster) askTime(ctx context.Context, node string) (told clockpoll.Answer, err error) {
	if c.Supported(node) == feature.First {
		return told, clockpoll.ErrCannotTell
	}
	answer, err := c.call(ctx, node, callTime, nil)
	if err != nil {
		return told, err
	}
	r := codec.NewReader(answer)
	if told.Wall = time.UnixMicro(r.Int()); r.Len() > 0 {
		told.Agreed = &clock.Range{AtLeast: time.UnixMicro(r.Int()), AtMost: time.UnixMicro(r.Int())}
	}
	return told, r.Err()
}

func (c *Cluster) tellTime() []byte {
	answer := codec.AppendInt(nil, c.settings.Clock.Now().UnixMicro())
	if poll := c.clocks.Load(); poll != nil {
		agreed := poll.Now()
		answer = codec.AppendInt(codec.AppendInt(answer, agreed.AtLeast.UnixMicro()), agreed.AtMost.UnixMicro())
	}
	return answer
}

// timeOfDay returns the time that a majority of the nodes agrees on.
func (c *Cluster) timeOfDay() clock.Range {
	if poll := c.clocks.Load(); poll != nil {
		return poll.Now()
	}
	return clock.At(c.settings.Clock.Now().Round(0))
}

// ClockSkew returns how far a node's clock is ahead of the majority's, if it has answered lately.
func (c *Cluster) ClockSkew(node string) (time.Duration, bool) {
	if poll := c.clocks.Load(); poll != nil {
		return poll.Skew(node)
	}
	return 0, node == c.name
}

func (c *Cluster) clockSkewMillis(node string) *int64 {
	if skew, known := c.ClockSkew(node); known {
		return new(skew.Milliseconds())
	}
	return nil
}
