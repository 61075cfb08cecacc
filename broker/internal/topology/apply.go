package topology

import (
	"cmp"
	"time"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/pmap"
	"github.com/warrenmq/warren/internal/refusal"
)

// Limits that keep one client from growing the topology without end.
const (
	maxVHosts        = 100_000
	maxUsers         = 1_000_000
	maxQueues        = 2_000_000
	maxExchanges     = 1_000_000  // In a virtual host, as are the next three.
	maxBindings      = 10_000_000 // Of any kind.
	maxPolicies      = 10_000
	maxParameters    = 100_000
	maxArgumentBytes = 128 << 10
	maxValueBytes    = 1 << 20 // A parameter's JSON, a description or a list of tags.

	// maxMatchTime is what Check lets a batch spend on matching policies.
	maxMatchTime = 10 * time.Second
)

// Command is one change. Applying it a second time changes nothing more.
// Each type of command has a number in kinds.
type Command interface {
	fields(*codec.Coder)
	apply(*txn) *refusal.Error
}

// Result is the outcome of a batch.
type Result struct {
	Err     *refusal.Error // Why the whole batch was refused, or nil.
	Failed  int            // The index of the command that was refused.
	Created bool           // The last command made something that did not exist.
}

// txn is a State under construction, which nobody else can see yet.
type txn struct {
	State
	changed, created bool
	draft            *pmap.Draft       // For the maps of queues and bindings, which one batch may rewrite whole.
	private          map[string]*VHost // Copies that may be written.
	stalePolicies    map[string]bool   // Virtual hosts whose policies must be matched again.

	checkUntil time.Time      // Zero unless this is a Check.
	tooSlow    *refusal.Error // Only ever set in a Check.
}

func newTxn(s State) *txn {
	return &txn{State: s, draft: new(pmap.Draft), private: map[string]*VHost{}, stalePolicies: map[string]bool{}}
}

// Apply runs the commands as one batch, all or nothing. It returns s itself if
// the batch is refused or changes nothing.
func (s *State) Apply(commands ...Command) (*State, Result) {
	return s.run(commands, time.Time{})
}

// Check tries a batch before it is proposed. Beyond what Apply refuses, it
// refuses one whose policy patterns are so slow that replicas could disagree on
// them, or stall.
func (s *State) Check(commands ...Command) (changes bool, result Result) {
	next, result := s.run(commands, time.Now().Add(maxMatchTime))
	return next != s, result
}

func (s *State) run(commands []Command, checkUntil time.Time) (*State, Result) {
	t := newTxn(*s)
	t.checkUntil = checkUntil
	t.Version++
	for i, c := range commands {
		t.created = false
		err := c.apply(t)
		if err = cmp.Or(err, t.tooSlow); err != nil {
			return s, Result{Err: err, Failed: i}
		}
	}
	for name := range t.stalePolicies {
		t.matchPoliciesAgain(name)
	}
	if t.tooSlow != nil {
		return s, Result{Err: t.tooSlow, Failed: len(commands) - 1}
	}
	if !t.changed {
		return s, Result{}
	}
	return new(t.State), Result{Created: t.created}
}

// edit returns a writable copy of a virtual host that exists.
func (t *txn) edit(name string) *VHost {
	v := t.VHost(name)
	if t.private[name] == v {
		return v
	}
	private := *v
	t.private[name], t.vhosts, t.changed = &private, t.vhosts.Set(name, &private), true
	return &private
}

func (t *txn) needVHost(name string) (*VHost, *refusal.Error) {
	if v := t.VHost(name); v != nil {
		return v, nil
	}
	return nil, NoVHost(name)
}

// NoVHost is the error for a virtual host that does not exist.
func NoVHost(name string) *refusal.Error {
	return refusal.Errorf(refusal.NotFound, "vhost %s not found", name)
}

// NoQueue is the error for a queue that does not exist.
func NoQueue(vhost, name string) *refusal.Error {
	return refusal.Errorf(refusal.NotFound, "no %s", DescribeQueue(vhost, name))
}

// NoExchange is the error for an exchange that does not exist.
func NoExchange(vhost, name string) *refusal.Error {
	return refusal.Errorf(refusal.NotFound, "no %s", DescribeExchange(vhost, name))
}

// DescribeQueue names a queue as error texts do.
func DescribeQueue(vhost, name string) string { return "queue '" + name + "' in vhost '" + vhost + "'" }

// DescribeExchange names an exchange as error texts do.
func DescribeExchange(vhost, name string) string {
	return "exchange '" + name + "' in vhost '" + vhost + "'"
}

func refuse(format string, args ...any) *refusal.Error {
	return refusal.Errorf(refusal.Invalid, format, args...)
}

func checkName(what, name string) *refusal.Error {
	switch {
	case name == "":
		return refuse("the name of a %s cannot be empty", what)
	case len(name) > amqp.MaxShortString:
		return refuse("%s name '%.40s...' is longer than %d bytes", what, name, amqp.MaxShortString)
	case !utf8.ValidString(name):
		return refuse("%s name %q is not UTF-8", what, name)
	}
	return nil
}

func checkRoom(what string, have, limit int) *refusal.Error {
	if have >= limit {
		return refuse("the limit of %d %s is reached", limit, what)
	}
	return nil
}

func checkArgumentSize(arguments amqp.Table) *refusal.Error {
	if size := len(arguments.Append(nil)); size > maxArgumentBytes {
		return refuse("arguments of %d bytes are larger than the limit of %d", size, maxArgumentBytes)
	}
	return nil
}

func checkTextSize(what string, texts ...string) *refusal.Error {
	size := 0
	for _, text := range texts {
		size += len(text) + 1
	}
	if size > maxValueBytes {
		return refuse("%s is larger than the limit of %d bytes", what, maxValueBytes)
	}
	return nil
}
