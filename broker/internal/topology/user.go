package topology

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/refusal"
)

// The password hashing algorithms, under RabbitMQ's names.
const (
	SHA256 = "rabbit_password_hashing_sha256"
	SHA512 = "rabbit_password_hashing_sha512"
	MD5    = "rabbit_password_hashing_md5"

	DefaultAlgorithm = SHA256
)

// User is someone who may log in.
type User struct {
	Name         string
	PasswordHash []byte // Four bytes of salt, then the hash of salt and password. Empty: no password.
	Algorithm    string
	Tags         []string
	Limits       map[string]int64
	// Born is the Version that created it, which tells it from a namesake.
	Born uint64
}

func (u *User) fields(c *codec.Coder) {
	c.Texts(&u.Name, &u.Algorithm)
	c.Bytes(&u.PasswordHash)
	c.Strings(&u.Tags)
	codeLimits(c, &u.Limits)
	codec.Ints(c, &u.Born)
}

// HasTag reports whether the user has a tag.
func (u *User) HasTag(tag string) bool { return slices.Contains(u.Tags, tag) }

func noUser(name string) *refusal.Error {
	return refusal.Errorf(refusal.NotFound, "user '%s' not found", name)
}

// PutUser creates or updates a user. Limits and permissions stay.
type PutUser struct {
	Name         string
	PasswordHash []byte
	Algorithm    string // Empty means DefaultAlgorithm.
	Tags         []string
	// With KeepPassword or KeepTags the user must exist, with MustBeNew it must not.
	KeepPassword, KeepTags, MustBeNew bool
}

func (p *PutUser) fields(c *codec.Coder) {
	c.Texts(&p.Name, &p.Algorithm)
	c.Bytes(&p.PasswordHash)
	c.Strings(&p.Tags)
	c.Bools(&p.KeepPassword, &p.KeepTags, &p.MustBeNew)
}

func (p *PutUser) apply(t *txn) *refusal.Error {
	if err := cmp.Or(checkName("user", p.Name), checkTextSize("the list of tags", p.Tags...), checkTextSize("the password hash", string(p.PasswordHash))); err != nil {
		return err
	}
	algorithm := cmp.Or(p.Algorithm, DefaultAlgorithm)
	if algorithm != SHA256 && algorithm != SHA512 && algorithm != MD5 {
		return refuse("unknown hashing_algorithm '%s': there are %s, %s and %s", algorithm, SHA256, SHA512, MD5)
	}
	u := User{Name: p.Name, Born: t.Version}
	switch old := t.User(p.Name); {
	case old != nil && p.MustBeNew:
		return refuse("user '%s' already exists", p.Name)
	case old != nil:
		u = *old
	case p.KeepPassword || p.KeepTags:
		return noUser(p.Name)
	default:
		if err := checkRoom("users", t.users.Len(), maxUsers); err != nil {
			return err
		}
		t.created = true
	}
	if !p.KeepPassword {
		u.PasswordHash, u.Algorithm = slices.Clone(p.PasswordHash), algorithm
	}
	if !p.KeepTags {
		u.Tags = slices.Clone(p.Tags)
	}
	t.users, t.changed = t.users.Set(u.Name, &u), true
	return nil
}

// DeleteUser deletes a user and its permissions.
type DeleteUser struct{ Name string }

func (d *DeleteUser) fields(c *codec.Coder) { c.Texts(&d.Name) }

func (d *DeleteUser) apply(t *txn) *refusal.Error {
	if t.User(d.Name) == nil {
		return nil
	}
	t.users, t.changed = t.users.Delete(d.Name), true
	t.Revocations++
	for v := range t.VHosts() {
		t.clearPermission(v, d.Name)
		t.clearTopicPermissions(v, d.Name)
	}
	return nil
}

// SetUserLimit sets a limit. Zero allows nothing; a negative value lifts it.
type SetUserLimit struct {
	User, Name string
	Value      int64
}

func (s *SetUserLimit) fields(c *codec.Coder) {
	c.Texts(&s.User, &s.Name)
	codec.Ints(c, &s.Value)
}

func (s *SetUserLimit) apply(t *txn) *refusal.Error {
	old := t.User(s.User)
	if old == nil {
		return noUser(s.User)
	}
	if s.Name != MaxConnections && s.Name != MaxChannels {
		return refuse("unknown user limit '%s': there are %s and %s", s.Name, MaxConnections, MaxChannels)
	}
	u := *old
	u.Limits = withLimit(u.Limits, s.Name, s.Value)
	t.users, t.changed = t.users.Set(u.Name, &u), true
	return nil
}
