package topology

import (
	"cmp"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/pattern"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/internal/refusal"
)

// Policy gives settings to the queues and exchanges whose names it matches. Of
// those that match only one applies, and one operator policy on top of it: that
// of the highest priority, and then the first by name.
type Policy struct {
	VHost, Name string
	Pattern     string
	ApplyTo     string // Empty means the default: all, or queues for an operator policy.
	Priority    int64
	Definition  amqp.Table
	Operator    bool

	compiled pattern.Pattern
	targets  types
}

func (p *Policy) fields(c *codec.Coder) {
	c.Texts(&p.VHost, &p.Name, &p.Pattern, &p.ApplyTo)
	codec.Ints(c, &p.Priority)
	codeTable(c, &p.Definition)
	c.Bools(&p.Operator)
}

func (p *Policy) name() string {
	if p == nil {
		return ""
	}
	return p.Name
}

func (p *Policy) value(key string) (amqp.Value, bool) {
	if p == nil {
		return amqp.Value{}, false
	}
	return p.Definition.Get(key)
}

func (p *Policy) compile() (err *refusal.Error) {
	p.targets = map[string]types{
		"all": allQueues | exchanges, "queues": allQueues, "exchanges": exchanges,
		"classic_queues": classic, "quorum_queues": quorum, "streams": stream,
	}[p.ApplyTo]
	if p.targets == 0 {
		return refuse("apply-to '%.60s' unrecognised; should be one of: all, queues, classic_queues, quorum_queues, streams, exchanges", p.ApplyTo)
	}
	p.compiled, err = compilePattern("policy", p.Pattern)
	return err
}

func (p *Policy) checkDefinition(state *State) *refusal.Error {
	if len(p.Definition) == 0 {
		return refuse("no policy provided: the definition is empty")
	}
	for _, f := range p.Definition {
		switch r := ruleFor("x-" + f.Name); {
		case r == nil || r.policyOf == 0:
			return refuse("'%s' is not among the recognised policy settings", f.Name)
		case state.FeatureLevel() < r.since:
			return state.Require(r.since, "the policy setting '"+f.Name+"'")
		case p.Operator && !r.operator:
			return refuse("'%s' is not among the recognised operator policy settings", f.Name)
		case r.check(f.Value) != "":
			return refuse("policy setting '%s' must be %s, not %s", f.Name, r.check(f.Value), show(f.Value))
		}
	}
	return nil
}

// Policies returns the policies, or the operator policies, in order of precedence.
func (v *VHost) Policies(operator bool) []*Policy { return *v.policyList(operator) }

// Policy returns a policy or an operator policy, or nil.
func (v *VHost) Policy(name string, operator bool) *Policy {
	p, _ := lists.Find(v.Policies(operator), func(p *Policy) bool { return p.Name == name })
	return p
}

func (v *VHost) policyList(operator bool) *[]*Policy {
	if operator {
		return &v.operatorPolicies
	}
	return &v.policies
}

// replacePolicy puts p, unless it is nil, in the place of the policy of that name.
func (v *VHost) replacePolicy(name string, operator bool, p *Policy) {
	list := slices.DeleteFunc(slices.Clone(v.Policies(operator)), func(old *Policy) bool { return old.Name == name })
	if p != nil {
		at, _ := slices.BinarySearchFunc(list, p, func(a, b *Policy) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
		})
		list = slices.Insert(list, at, p)
	}
	*v.policyList(operator) = list
}

// SetPolicy creates or replaces a policy.
type SetPolicy struct{ Policy }

func (s *SetPolicy) apply(t *txn) *refusal.Error {
	p := s.Policy
	if p.Definition = p.Definition.Sorted(); p.Operator {
		p.ApplyTo = cmp.Or(p.ApplyTo, "queues")
	}
	p.ApplyTo = cmp.Or(p.ApplyTo, "all")
	v, err := t.needVHost(p.VHost)
	if err = cmp.Or(err, checkName("policy", p.Name), p.compile(), p.checkDefinition(&t.State)); err != nil {
		return err
	}
	if t.created = v.Policy(p.Name, p.Operator) == nil; t.created {
		if err := checkRoom("policies in a vhost", len(v.Policies(p.Operator)), maxPolicies); err != nil {
			return err
		}
	}
	t.editPolicies(p.VHost).replacePolicy(p.Name, p.Operator, &p)
	return nil
}

// ClearPolicy deletes a policy.
type ClearPolicy struct {
	VHost, Name string
	Operator    bool
}

func (p *ClearPolicy) fields(c *codec.Coder) {
	c.Texts(&p.VHost, &p.Name)
	c.Bools(&p.Operator)
}

func (p *ClearPolicy) apply(t *txn) *refusal.Error {
	if v := t.VHost(p.VHost); v != nil && v.Policy(p.Name, p.Operator) != nil {
		t.editPolicies(p.VHost).replacePolicy(p.Name, p.Operator, nil)
	}
	return nil
}

// editPolicies is edit, and has everything matched again once, when the batch ends.
func (t *txn) editPolicies(vhost string) *VHost {
	t.stalePolicies[vhost] = true
	return t.edit(vhost)
}

func (t *txn) matchPoliciesAgain(vhost string) {
	v := t.VHost(vhost)
	if v == nil {
		return
	}
	for _, old := range slices.Collect(v.Queues()) {
		if policy, operator := t.queuePolicies(v, old); policy != old.policy || operator != old.operatorPolicy {
			t.reconfigure(old, func(q *Queue) { q.follow(policy, operator) })
		}
	}
	for old := range v.Exchanges() {
		if old.Name == "" {
			continue
		}
		if policy := t.policyFor(v.policies, old.Name, exchanges); policy != nil || old.Policy != "" {
			x := *old
			x.follow(policy)
			t.putExchange(&x)
		}
	}
}

func (t *txn) queuePolicies(v *VHost, q *Queue) (policy, operator *Policy) {
	return t.policyFor(v.policies, q.Name, typeNamed(q.Type)), t.policyFor(v.operatorPolicies, q.Name, typeNamed(q.Type))
}

func (q *Queue) follow(policy, operator *Policy) {
	q.policy, q.Policy = policy, policy.name()
	q.operatorPolicy, q.OperatorPolicy = operator, operator.name()
}

func (t *txn) policyFor(list []*Policy, name string, target types) *Policy {
	p, _ := lists.Find(list, func(p *Policy) bool { return p.targets&target != 0 && t.matches(p, name) })
	return p
}

func (t *txn) matches(p *Policy, name string) bool {
	if t.checkUntil.IsZero() {
		// Check has kept out what comes anywhere near this limit.
		matched, err := p.compiled.MatchPatiently(name)
		return matched && err == nil
	}
	if t.tooSlow != nil {
		return false
	}
	matched, err := p.compiled.Match(name)
	if err != nil || time.Now().After(t.checkUntil) {
		t.tooSlow = refuse("the pattern of policy '%s' takes too long to match '%s'", p.Name, name)
	}
	return matched
}
