package clients

import (
	"context"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/refusal"
)

// usage is what counts against one user's and one virtual host's limits. Nodes ask
// each other for it only while such a limit is set:
//
//	question: version | user | vhost
//	answer:   version | connections to the vhost | of the user | channels of the user
type usage struct{ toVHost, ofUser, channelsOfUser int64 }

const (
	usageVersion = 1
	// usageTimeout is how long a client waits on a silent node, which then counts as idle.
	usageTimeout = time.Second
)

// localUsage counts this node's clients. The registry's lock guards it.
type localUsage struct {
	toVHost, ofUser, channelsOfUser countByName
	channels                        int64
}

func (u *localUsage) addConnection(c *Connection, change int64) {
	u.toVHost.add(c.login.VHost, change)
	u.ofUser.add(c.user, change)
}

func (u *localUsage) addChannels(c *Connection, change int64) {
	c.channels += change
	u.channels += change
	u.channelsOfUser.add(c.user, change)
}

// countByName forgets a name at zero.
type countByName map[string]int64

func (t *countByName) add(name string, n int64) {
	if *t == nil {
		*t = countByName{}
	}
	if (*t)[name] += n; (*t)[name] == 0 {
		delete(*t, name)
	}
}

type limit struct {
	most int64
	set  bool
}

func (l limit) reachedBy(count int64) bool { return l.set && count >= l.most }

func (c *Connection) connectionLimits(state *topology.State) (ofVHost, ofUser limit) {
	if v := state.VHost(c.login.VHost); v != nil {
		ofVHost.most, ofVHost.set = v.Limits[topology.MaxConnections]
	}
	ofUser.most, ofUser.set = c.login.Principal.Limit(state, topology.MaxConnections)
	return ofVHost, ofUser
}

func (r *Registry) checkConnectionLimits(c *Connection, state *topology.State, elsewhere usage) error {
	vhost, ofNode := c.login.VHost, r.settings.Protocol.MaxConnections
	switch ofVHost, ofUser := c.connectionLimits(state); {
	case ofVHost.reachedBy(r.usage.toVHost[vhost] + elsewhere.toVHost):
		return refusal.Errorf(refusal.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", vhost, c.user, ofVHost.most)
	case ofUser.reachedBy(r.usage.ofUser[c.user] + elsewhere.ofUser):
		return refusal.Errorf(refusal.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", c.user, ofUser.most)
	case ofNode > 0 && len(r.open) >= ofNode:
		return refusal.Errorf(refusal.NotAllowed, "connection refused: node connection limit (%d) is reached", ofNode)
	}
	return nil
}

// OpenChannel counts a channel, or refuses it if the user or the node has too many.
func (c *Connection) OpenChannel(ctx context.Context) error {
	r := c.registry
	var ofUser limit
	var elsewhere usage
	if ofUser.most, ofUser.set = c.login.Principal.Limit(r.state(), topology.MaxChannels); ofUser.set {
		elsewhere = r.usageElsewhere(ctx, c)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if ofUser.reachedBy(r.usage.channelsOfUser[c.user] + elsewhere.channelsOfUser) {
		return refusal.Errorf(refusal.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", c.user, ofUser.most)
	}
	if ofNode := int64(r.settings.Quotas.Channels); ofNode > 0 && r.usage.channels >= ofNode {
		return refusal.Errorf(refusal.NotAllowed, "number of channels opened on this node has reached the maximum allowed limit of (%d)", ofNode)
	}
	if r.open[c.ID] == c {
		r.usage.addChannels(c, +1)
		r.history.of(c.client.Protocol(), c.login.VHost).ChannelsOpened++
	}
	return nil
}

// CloseChannel undoes OpenChannel. Leave does so for all that are still open.
func (c *Connection) CloseChannel() {
	r := c.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.channels > 0 {
		r.usage.addChannels(c, -1)
		r.history.of(c.client.Protocol(), c.login.VHost).ChannelsClosed++
	}
}

func (r *Registry) usageElsewhere(ctx context.Context, c *Connection) (total usage) {
	if r.mesh == nil {
		return total
	}
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	question := codec.AppendBytes(codec.AppendBytes(codec.AppendUint(nil, usageVersion), c.user), c.login.VHost)
	peers := r.mesh.Peers()
	answers := make(chan usage, len(peers))
	for _, p := range peers {
		go func() { answers <- r.askUsage(ctx, p.Name, question) }()
	}
	for range peers {
		u := <-answers
		total = usage{total.toVHost + u.toVHost, total.ofUser + u.ofUser, total.channelsOfUser + u.channelsOfUser}
	}
	return total
}

func (r *Registry) askUsage(ctx context.Context, node string, question []byte) usage {
	if node == r.mesh.Name() {
		return usage{}
	}
	answer, err := r.mesh.Call(ctx, node, peer.Calls, peer.ServiceCore, question)
	if err != nil {
		return usage{}
	}
	in := codec.NewReader(answer)
	in.Version("a count of connections", usageVersion)
	return usage{in.Int(), in.Int(), in.Int()}
}

func (r *Registry) answerUsage(_ context.Context, _ string, question []byte) ([]byte, error) {
	in := codec.NewReader(question)
	in.Version("a request to count connections", usageVersion)
	user, vhost := in.Text(), in.Text()
	r.mu.Lock()
	defer r.mu.Unlock()
	answer := codec.AppendUint(nil, usageVersion)
	for _, n := range []int64{r.usage.toVHost[vhost], r.usage.ofUser[user], r.usage.channelsOfUser[user]} {
		answer = codec.AppendInt(answer, n)
	}
	return answer, in.Err()
}
