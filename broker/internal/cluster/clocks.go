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
func (c *Cluster) startClockPoll(ctx context.Context) (err error) {
	if c.mesh == nil {
		return nil
	}
	c.clocks, err = clockpoll.Start(ctx, clockpoll.Options{
		Self: c.name, Clock: c.settings.Clock, Members: c.clockMembers, Ask: c.askTime, Log: c.log,
	})
	if err == nil {
		c.workers.Go(func() { c.clocks.Run(c.ctx) })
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

func (c *Cluster) askTime(ctx context.Context, node string) (time.Time, error) {
	if c.Supported(node) == feature.First {
		return time.Time{}, clockpoll.ErrCannotTell
	}
	answer, err := c.call(ctx, node, callTime, nil)
	if err != nil {
		return time.Time{}, err
	}
	r := codec.NewReader(answer)
	return time.UnixMicro(r.Int()), r.Err()
}

func (c *Cluster) tellTime() []byte { return codec.AppendInt(nil, c.settings.Clock.Now().UnixMicro()) }

// timeOfDay returns the time that a majority of the nodes agrees on.
func (c *Cluster) timeOfDay() clock.Range {
	if c.clocks == nil {
		return clock.At(c.settings.Clock.Now().Round(0))
	}
	return c.clocks.Now()
}

// ClockSkew returns how far a node's clock is ahead of the majority's, if it has answered lately.
func (c *Cluster) ClockSkew(node string) (time.Duration, bool) {
	if c.clocks == nil {
		return 0, node == c.name
	}
	return c.clocks.Skew(node)
}

func (c *Cluster) clockSkewMillis(node string) *int64 {
	if skew, known := c.ClockSkew(node); known {
		return new(skew.Milliseconds())
	}
	return nil
}
