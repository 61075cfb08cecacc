package topology

import (
	"cmp"
	"iter"
	"regexp"
	"strings"

	"github.com/warrenmq/warren/broker/internal/pattern"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/refusal"
)

// Access is a kind of permission.
type Access uint8

// The kinds of permission.
const (
	Configure Access = iota
	Write
	Read
)

func (a Access) String() string { return [...]string{"configure", "write", "read"}[a] }

// Permission says which queues and exchanges of a virtual host a user may use.
// An empty pattern matches nothing.
type Permission struct {
	User, VHost            string
	Configure, Write, Read string

	compiled [3]pattern.Pattern
}

func (p *Permission) fields(c *codec.Coder) {
	c.Texts(&p.User, &p.VHost, &p.Configure, &p.Write, &p.Read)
}

func (p *Permission) expression(a Access) string { return [...]string{p.Configure, p.Write, p.Read}[a] }

func (p *Permission) compile() (err *refusal.Error) {
	for a := Configure; a <= Read && err == nil; a++ {
		p.compiled[a], err = compilePattern(a.String(), p.expression(a))
	}
	return err
}

// Allows reports whether the pattern for an access matches a name.
func (p *Permission) Allows(a Access, name string) (bool, error) {
	if p.expression(a) == "" {
		return false, nil
	}
	return p.compiled[a].Match(name)
}

// TopicPermission says which routing keys a user may publish with (Write) and
// bind with (Read) on one topic exchange.
type TopicPermission struct {
	User, VHost, Exchange string
	Write, Read           string

	write, read pattern.Pattern
}

type topicKey struct{ user, exchange string }

func (p *TopicPermission) fields(c *codec.Coder) {
	c.Texts(&p.User, &p.VHost, &p.Exchange, &p.Write, &p.Read)
}

func (p *TopicPermission) compile() (err *refusal.Error) {
	// Quoted, so that a name such as ".*" cannot widen its owner's rights.
	variables := strings.NewReplacer("{username}", regexp.QuoteMeta(p.User), "{vhost}", regexp.QuoteMeta(p.VHost))
	if p.write, err = compilePattern("write", variables.Replace(p.Write)); err == nil {
		p.read, err = compilePattern("read", variables.Replace(p.Read))
	}
	return err
}

// Allows reports whether the pattern for Write or Read matches a routing key.
func (p *TopicPermission) Allows(a Access, key string) (bool, error) {
	switch {
	case a == Write && p.Write != "":
		return p.write.Match(key)
	case a == Read && p.Read != "":
		return p.read.Match(key)
	}
	return false, nil
}

func compilePattern(what, expression string) (pattern.Pattern, *refusal.Error) {
	p, err := pattern.Compile(expression)
	if err != nil {
		return p, refuse("invalid %s pattern '%.100s': %.200s", what, expression, err.Error())
	}
	return p, nil
}

// Permission returns a user's permission, or nil.
func (v *VHost) Permission(user string) *Permission { return v.permissions.At(user) }

// Permissions yields the permission of each user that has one.
func (v *VHost) Permissions() iter.Seq[*Permission] { return v.permissions.Values() }

// TopicPermission returns a user's permission on a topic exchange, or nil.
func (v *VHost) TopicPermission(user, exchange string) *TopicPermission {
	return v.topicPermissions.At(topicKey{user, exchange})
}

// TopicPermissions yields every topic permission.
func (v *VHost) TopicPermissions() iter.Seq[*TopicPermission] { return v.topicPermissions.Values() }

func (t *txn) needUserAndVHost(user, vhost string) *refusal.Error {
	if t.User(user) == nil {
		return noUser(user)
	}
	_, err := t.needVHost(vhost)
	return err
}

// SetPermission grants or replaces a permission.
type SetPermission struct{ Permission }

func (s *SetPermission) apply(t *txn) *refusal.Error {
	p := s.Permission
	if err := cmp.Or(t.needUserAndVHost(p.User, p.VHost), p.compile()); err != nil {
		return err
	}
	v := t.edit(p.VHost)
	t.created = v.Permission(p.User) == nil
	v.permissions = v.permissions.Set(p.User, &p)
	return nil
}

// ClearPermission takes a permission away.
type ClearPermission struct{ User, VHost string }

func (p *ClearPermission) fields(c *codec.Coder) { c.Texts(&p.User, &p.VHost) }

func (p *ClearPermission) apply(t *txn) *refusal.Error {
	if v := t.VHost(p.VHost); v != nil {
		t.clearPermission(v, p.User)
	}
	return nil
}

func (t *txn) clearPermission(v *VHost, user string) {
	if v.Permission(user) != nil {
		v = t.edit(v.Name)
		v.permissions = v.permissions.Delete(user)
	}
}

// SetTopicPermission grants or replaces a topic permission.
type SetTopicPermission struct{ TopicPermission }

func (s *SetTopicPermission) apply(t *txn) *refusal.Error {
	p := s.TopicPermission
	if err := cmp.Or(t.needUserAndVHost(p.User, p.VHost), checkName("exchange", cmp.Or(p.Exchange, "amq.default")), p.compile()); err != nil {
		return err
	}
	v := t.edit(p.VHost)
	t.created = v.TopicPermission(p.User, p.Exchange) == nil
	v.topicPermissions = v.topicPermissions.Set(topicKey{p.User, p.Exchange}, &p)
	return nil
}

// ClearTopicPermission removes a user's topic permission on one exchange, or on All.
type ClearTopicPermission struct {
	User, VHost, Exchange string
	All                   bool
}

func (p *ClearTopicPermission) fields(c *codec.Coder) {
	c.Texts(&p.User, &p.VHost, &p.Exchange)
	c.Bools(&p.All)
}

func (p *ClearTopicPermission) apply(t *txn) *refusal.Error {
	switch v := t.VHost(p.VHost); {
	case v == nil:
	case p.All:
		t.clearTopicPermissions(v, p.User)
	case v.TopicPermission(p.User, p.Exchange) != nil:
		v = t.edit(p.VHost)
		v.topicPermissions = v.topicPermissions.Delete(topicKey{p.User, p.Exchange})
	}
	return nil
}

func (t *txn) clearTopicPermissions(v *VHost, user string) {
	for key := range v.topicPermissions.All() {
		if key.user == user {
			v = t.edit(v.Name)
			v.topicPermissions = v.topicPermissions.Delete(key)
		}
	}
}
