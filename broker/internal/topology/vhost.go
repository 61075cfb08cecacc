package topology

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/pmap"
	"github.com/warrenmq/warren/internal/refusal"
)

// The names of limits.
const (
	MaxConnections = "max-connections" // Of a virtual host or a user.
	MaxQueues      = "max-queues"      // Of a virtual host.
	MaxChannels    = "max-channels"    // Of a user.
)

// VHost is a virtual host and everything in it.
type VHost struct {
	Name             string
	Description      string
	Tags             []string
	DefaultQueueType string // Empty leaves it to the node's setting.
	Protected        bool   // From deletion.
	Limits           map[string]int64
	// Born is the Version that created it, which tells it from a namesake.
	Born uint64

	exchanges        pmap.Map[string, *Exchange]
	queues           pmap.Map[string, *Queue]
	incoming         pmap.Map[exchange.Destination, set[*Binding]]
	bindingCount     int
	permissions      pmap.Map[string, *Permission]
	topicPermissions pmap.Map[topicKey, *TopicPermission]
	parameters       pmap.Map[parameterKey, *Parameter]
	// Each is ordered by precedence.
	policies, operatorPolicies []*Policy
}

func (v *VHost) fields(c *codec.Coder) {
	c.Texts(&v.Name, &v.Description, &v.DefaultQueueType)
	c.Strings(&v.Tags)
	c.Bools(&v.Protected)
	codeLimits(c, &v.Limits)
	codec.Ints(c, &v.Born)
}

// Queue returns a queue, or nil.
func (v *VHost) Queue(name string) *Queue { return v.queues.At(name) }

// Queues yields every queue but the hidden delay queues.
func (v *VHost) Queues() iter.Seq[*Queue] { return v.queues.Values() }

// QueueCount returns how many queues Queues yields.
func (v *VHost) QueueCount() int { return v.queues.Len() }

// Exchange returns an exchange, or nil. The default one has the empty name.
func (v *VHost) Exchange(name string) *Exchange { return v.exchanges.At(name) }

// Exchanges yields every exchange, the built-in ones included.
func (v *VHost) Exchanges() iter.Seq[*Exchange] { return v.exchanges.Values() }

// ExchangeCount returns how many exchanges Exchanges yields.
func (v *VHost) ExchangeCount() int { return v.exchanges.Len() }

// Seed marks the first boot. It is refused the second time, and with it the rest
// of its batch, so a default user that was deleted stays deleted.
type Seed struct{}

func (*Seed) fields(*codec.Coder) {}

func (*Seed) apply(t *txn) *refusal.Error {
	if t.Seeded {
		return refuse("the cluster has had its first boot")
	}
	t.Seeded, t.changed = true, true
	return nil
}

// PutVHost creates a virtual host, or replaces its description, tags and default
// queue type.
type PutVHost struct {
	Name, Description string
	Tags              []string
	DefaultQueueType  string
}

func (p *PutVHost) fields(c *codec.Coder) {
	c.Texts(&p.Name, &p.Description, &p.DefaultQueueType)
	c.Strings(&p.Tags)
}

func (p *PutVHost) apply(t *txn) *refusal.Error {
	if err := cmp.Or(checkName("vhost", p.Name), checkTextSize("the description", p.Description), checkTextSize("the list of tags", p.Tags...)); err != nil {
		return err
	}
	if p.DefaultQueueType != "" && typeNamed(p.DefaultQueueType) == 0 {
		return refuse("default_queue_type must be classic, quorum or stream, not '%s'", p.DefaultQueueType)
	}
	if t.VHost(p.Name) == nil {
		if err := checkRoom("vhosts", t.vhosts.Len(), maxVHosts); err != nil {
			return err
		}
		v := &VHost{Name: p.Name, Born: t.Version}
		if err := v.addBuiltInExchanges(); err != nil {
			return err
		}
		t.vhosts, t.created = t.vhosts.Set(p.Name, v), true
	}
	v := t.edit(p.Name)
	v.Description, v.Tags, v.DefaultQueueType = p.Description, slices.Clone(p.Tags), p.DefaultQueueType
	return nil
}

// DeleteVHost deletes a virtual host and everything in it.
type DeleteVHost struct{ Name string }

func (d *DeleteVHost) fields(c *codec.Coder) { c.Texts(&d.Name) }

func (d *DeleteVHost) apply(t *txn) *refusal.Error {
	v := t.VHost(d.Name)
	if v == nil {
		return nil
	}
	if v.Protected {
		return refuse("vhost '%s' is protected from deletion", d.Name)
	}
	for q := range v.Queues() {
		t.forgetQueue(q)
	}
	for x := range v.Exchanges() {
		t.forgetDelayQueue(x)
	}
	t.vhosts, t.changed = t.vhosts.Delete(d.Name), true
	t.Revocations++
	return nil
}

// ProtectVHost turns a virtual host's protection from deletion on or off.
type ProtectVHost struct {
	Name      string
	Protected bool
}

func (p *ProtectVHost) fields(c *codec.Coder) {
	c.Texts(&p.Name)
	c.Bools(&p.Protected)
}

func (p *ProtectVHost) apply(t *txn) *refusal.Error {
	if _, err := t.needVHost(p.Name); err != nil {
		return err
	}
	t.edit(p.Name).Protected = p.Protected
	return nil
}

// SetVHostLimit sets a limit. Zero allows nothing; a negative value lifts it.
type SetVHostLimit struct {
	VHost, Name string
	Value       int64
}

func (s *SetVHostLimit) fields(c *codec.Coder) {
	c.Texts(&s.VHost, &s.Name)
	codec.Ints(c, &s.Value)
}

func (s *SetVHostLimit) apply(t *txn) *refusal.Error {
	if _, err := t.needVHost(s.VHost); err != nil {
		return err
	}
	if s.Name != MaxConnections && s.Name != MaxQueues {
		return refuse("unknown vhost limit '%s': there are %s and %s", s.Name, MaxConnections, MaxQueues)
	}
	v := t.edit(s.VHost)
	v.Limits = withLimit(v.Limits, s.Name, s.Value)
	return nil
}

func withLimit(limits map[string]int64, name string, value int64) map[string]int64 {
	next := map[string]int64{}
	maps.Copy(next, limits)
	if next[name] = value; value < 0 {
		delete(next, name)
	}
	return next
}
