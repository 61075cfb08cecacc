package manage

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/topology"
)

func showUser(u *topology.User) admin.User {
	shown := admin.User{Name: u.Name, PasswordHash: orEmpty(u.PasswordHash), Algorithm: u.Algorithm, Tags: orEmpty(u.Tags), Limits: u.Limits}
	if shown.Limits == nil {
		shown.Limits = map[string]int64{}
	}
	return shown
}

// Login implements admin.Access.
func (m *Manager) Login(ctx context.Context, user, password string, remote net.Addr) (admin.User, error) {
	principal, err := m.logins.CheckPassword(ctx, user, password, remote)
	if err != nil {
		return admin.User{}, err
	}
	return m.User(principal.Name())
}

// HashPassword implements admin.Access.
func (*Manager) HashPassword(password string) []byte {
	return auth.HashPassword(topology.DefaultAlgorithm, password)
}

// Users implements admin.Access.
func (m *Manager) Users() (users []admin.User) {
	for u := range m.core.State().Users() {
		users = append(users, showUser(u))
	}
	slices.SortFunc(users, func(a, b admin.User) int { return cmp.Compare(a.Name, b.Name) })
	return users
}

// User implements admin.Access.
func (m *Manager) User(name string) (admin.User, error) {
	if u := m.core.State().User(name); u != nil {
		return showUser(u), nil
	}
	return admin.User{}, admin.ErrNotFound
}

// PutUser implements admin.Access.
func (m *Manager) PutUser(ctx context.Context, c admin.UserChange) (bool, error) {
	return m.put(ctx, &topology.PutUser{
		Name: c.Name, PasswordHash: c.PasswordHash, Algorithm: c.Algorithm, Tags: c.Tags,
		KeepPassword: c.KeepPassword, KeepTags: c.KeepTags, MustBeNew: c.MustBeNew,
	})
}

// DeleteUsers implements admin.Access.
func (m *Manager) DeleteUsers(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	commands := make([]topology.Command, len(names))
	for i, name := range names {
		commands[i] = &topology.DeleteUser{Name: name}
	}
	return m.commit(ctx, commands...)
}

// SetUserLimit implements admin.Access.
func (m *Manager) SetUserLimit(ctx context.Context, user, limit string, value int64) error {
	return m.commit(ctx, &topology.SetUserLimit{User: user, Name: limit, Value: value})
}

// VHosts implements admin.Access.
func (m *Manager) VHosts(scope admin.Scope) (shown []admin.VHost) {
	state := m.core.State()
	nodes := map[string]string{}
	for _, n := range state.Layout.Nodes() {
		if nodes[n.Name] = "running"; n.Down || !m.cluster.Reachable(n.ID) {
			nodes[n.Name] = "nodedown"
		}
	}
	for _, v := range vhostsIn(state, scope) {
		metadata := admin.VHostMetadata{
			Description: v.Description, Tags: orEmpty(v.Tags), DefaultQueueType: cmp.Or(v.DefaultQueueType, m.settings.Protocol.DefaultQueueType),
		}
		shown = append(shown, admin.VHost{Name: v.Name, VHostMetadata: metadata, Metadata: metadata, Protected: v.Protected, ClusterState: nodes, Limits: v.Limits})
	}
	return shown
}

// PutVHost implements admin.Access.
func (m *Manager) PutVHost(ctx context.Context, by admin.Actor, name string, metadata admin.VHostMetadata) (bool, error) {
	commands := []topology.Command{&topology.PutVHost{Name: name, Description: metadata.Description, Tags: metadata.Tags, DefaultQueueType: metadata.DefaultQueueType}}
	creating := m.core.State().VHost(name) == nil
	if creating && !by.Local {
		commands = append(commands, &topology.SetPermission{Permission: topology.Permission{User: by.User, VHost: name, Configure: ".*", Write: ".*", Read: ".*"}})
	}
	return creating, m.commit(ctx, commands...)
}

// DeleteVHost implements admin.Access.
func (m *Manager) DeleteVHost(ctx context.Context, name string) error {
	return m.commit(ctx, &topology.DeleteVHost{Name: name})
}

// ProtectVHost implements admin.Access.
func (m *Manager) ProtectVHost(ctx context.Context, name string, protected bool) error {
	return m.commit(ctx, &topology.ProtectVHost{Name: name, Protected: protected})
}

// SetVHostLimit implements admin.Access.
func (m *Manager) SetVHostLimit(ctx context.Context, vhost, limit string, value int64) error {
	return m.commit(ctx, &topology.SetVHostLimit{VHost: vhost, Name: limit, Value: value})
}

// OwnVHosts implements admin.Access.
func (m *Manager) OwnVHosts(user string) (own admin.Scope) {
	for v := range m.core.State().VHosts() {
		if v.Permission(user) != nil {
			own.VHosts = append(own.VHosts, v.Name)
		}
	}
	return own
}

// Permissions implements admin.Access.
func (m *Manager) Permissions(scope admin.Scope) (shown []admin.Permission) {
	for _, v := range vhostsIn(m.core.State(), scope) {
		for p := range v.Permissions() {
			shown = append(shown, admin.Permission{User: p.User, VHost: p.VHost, Configure: p.Configure, Write: p.Write, Read: p.Read})
		}
	}
	slices.SortFunc(shown, func(a, b admin.Permission) int { return cmp.Compare(a.User, b.User) })
	return shown
}

// SetPermission implements admin.Access.
func (m *Manager) SetPermission(ctx context.Context, p admin.Permission) (bool, error) {
	return m.put(ctx, &topology.SetPermission{Permission: topology.Permission{User: p.User, VHost: p.VHost, Configure: p.Configure, Write: p.Write, Read: p.Read}})
}

// ClearPermission implements admin.Access.
func (m *Manager) ClearPermission(ctx context.Context, vhost, user string) error {
	return m.commit(ctx, &topology.ClearPermission{User: user, VHost: vhost})
}

// TopicPermissions implements admin.Access.
func (m *Manager) TopicPermissions(scope admin.Scope) (shown []admin.TopicPermission) {
	for _, v := range vhostsIn(m.core.State(), scope) {
		for p := range v.TopicPermissions() {
			shown = append(shown, admin.TopicPermission{User: p.User, VHost: p.VHost, Exchange: p.Exchange, Write: p.Write, Read: p.Read})
		}
	}
	slices.SortFunc(shown, func(a, b admin.TopicPermission) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Exchange, b.Exchange))
	})
	return shown
}

// SetTopicPermission implements admin.Access.
func (m *Manager) SetTopicPermission(ctx context.Context, p admin.TopicPermission) (bool, error) {
	return m.put(ctx, &topology.SetTopicPermission{TopicPermission: topology.TopicPermission{User: p.User, VHost: p.VHost, Exchange: p.Exchange, Write: p.Write, Read: p.Read}})
}

// ClearTopicPermissions implements admin.Access.
func (m *Manager) ClearTopicPermissions(ctx context.Context, vhost, user string, exchange *string) error {
	command := &topology.ClearTopicPermission{User: user, VHost: vhost, All: exchange == nil}
	if exchange != nil {
		command.Exchange = *exchange
	}
	return m.commit(ctx, command)
}
