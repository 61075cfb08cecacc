package admin

import (
	"context"
	"net"
	"slices"
)

// Access manages users, virtual hosts and what one may do in the other.
// Methods that return a bool with their error report whether they created something.
type Access interface {
	// Login checks a password. A refusal is slowed and logged.
	Login(ctx context.Context, user, password string, remote net.Addr) (User, error)
	// HashPassword returns a salted hash for PutUser.
	HashPassword(password string) []byte

	Users() []User
	User(name string) (User, error)
	PutUser(ctx context.Context, change UserChange) (bool, error)
	// DeleteUsers deletes all of them or none. Absent names are passed over.
	DeleteUsers(ctx context.Context, names ...string) error
	// SetUserLimit lifts the limit if value is negative, as does SetVHostLimit.
	SetUserLimit(ctx context.Context, user, limit string, value int64) error

	VHosts(scope Scope) []VHost
	// PutVHost gives whoever creates a virtual host full permissions on it.
	PutVHost(ctx context.Context, by Actor, name string, metadata VHostMetadata) (bool, error)
	DeleteVHost(ctx context.Context, name string) error
	ProtectVHost(ctx context.Context, name string, protected bool) error
	SetVHostLimit(ctx context.Context, vhost, limit string, value int64) error

	// OwnVHosts selects those where the user has a permission entry.
	OwnVHosts(user string) Scope
	Permissions(scope Scope) []Permission
	SetPermission(ctx context.Context, p Permission) (bool, error)
	ClearPermission(ctx context.Context, vhost, user string) error
	TopicPermissions(scope Scope) []TopicPermission
	SetTopicPermission(ctx context.Context, p TopicPermission) (bool, error)
	// ClearTopicPermissions clears those of one exchange, or with all set of every exchange.
	ClearTopicPermissions(ctx context.Context, vhost, user, exchange string, all bool) error
}

// User is someone who can log in.
type User struct {
	Name         string           `json:"name"`
	PasswordHash []byte           `json:"password_hash"`
	Algorithm    string           `json:"hashing_algorithm"`
	Tags         []string         `json:"tags"`
	Limits       map[string]int64 `json:"limits"`
}

// HasTag reports whether the user has any of the tags.
func (u User) HasTag(tags ...string) bool {
	return slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(u.Tags, tag) })
}

// UserChange creates or replaces a user.
type UserChange struct {
	Name         string
	PasswordHash []byte
	// Algorithm is the default one if empty.
	Algorithm string
	Tags      []string
	// KeepPassword and KeepTags leave that part of an existing user as it is.
	KeepPassword, KeepTags bool
	MustBeNew              bool
}

// VHostMetadata is what an operator says about a virtual host.
type VHostMetadata struct {
	Description      string   `json:"description"`
	Tags             []string `json:"tags"`
	DefaultQueueType string   `json:"default_queue_type"`
}

// VHost is a virtual host.
type VHost struct {
	Name string `json:"name"`
	VHostMetadata
	Metadata     VHostMetadata     `json:"metadata"`
	Protected    bool              `json:"protected_from_deletion"`
	Tracing      bool              `json:"tracing"`
	ClusterState map[string]string `json:"cluster_state"`
	Limits       map[string]int64  `json:"-"`
	*Depth
	Flow Flow `json:"message_stats,omitempty"`
	Uncounted
}

// Permission holds a user's three patterns on a virtual host.
type Permission struct {
	User      string `json:"user"`
	VHost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// TopicPermission limits the routing keys that a user may use on a topic exchange.
type TopicPermission struct {
	User     string `json:"user"`
	VHost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}
