package manage

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
)

// accessService implements admin.Access.
type accessService struct {
	core             *core.Core
	logins           *auth.Logins
	cluster          *cluster.Cluster
	defaultQueueType string
}

func showUser(u *topology.User) admin.User {
	shown := admin.User{Name: u.Name, PasswordHash: orEmpty(u.PasswordHash), Algorithm: u.Algorithm, Tags: orEmpty(u.Tags), Limits: u.Limits}
	if shown.Limits == nil {
		shown.Limits = map[string]int64{}
	}
	return shown
}

func (svc *accessService) Login(ctx context.Context, user, password string, remote net.Addr) (admin.User, error) {
	principal, err := svc.logins.CheckPassword(ctx, user, password, remote)
	if err != nil {
		return admin.User{}, err
	}
	return svc.User(principal.Name())
}

func (*accessService) HashPassword(password string) []byte {
	return auth.HashPassword(topology.DefaultAlgorithm, password)
}

func (svc *accessService) Users() (users []admin.User) {
	for u := range svc.core.State().Users() {
		users = append(users, showUser(u))
	}
	slices.SortFunc(users, func(a, b admin.User) int { return cmp.Compare(a.Name, b.Name) })
	return users
}

func (svc *accessService) User(name string) (admin.User, error) {
	if u := svc.core.State().User(name); u != nil {
		return showUser(u), nil
	}
	return admin.User{}, admin.ErrNotFound
}

func (svc *accessService) PutUser(ctx context.Context, change admin.UserChange) (bool, error) {
	return put(ctx, svc.core, new(topology.PutUser(change)))
}

func (svc *accessService) DeleteUsers(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	commands := make([]topology.Command, len(names))
	for i, name := range names {
		commands[i] = &topology.DeleteUser{Name: name}
	}
	return commit(ctx, svc.core, commands...)
}

func (svc *accessService) SetUserLimit(ctx context.Context, user, limit string, value int64) error {
	return commit(ctx, svc.core, &topology.SetUserLimit{User: user, Name: limit, Value: value})
}

func (svc *accessService) VHosts(scope admin.Scope) (shown []admin.VHost) {
	state := svc.core.State()
	nodes := map[string]string{}
	for _, n := range state.Layout.Nodes() {
		if nodes[n.Name] = "running"; n.Down || !svc.cluster.Reachable(n.ID) {
			nodes[n.Name] = "nodedown"
		}
	}
	for _, v := range vhostsIn(state, scope) {
		metadata := admin.VHostMetadata{
			Description: v.Description, Tags: orEmpty(v.Tags), DefaultQueueType: cmp.Or(v.DefaultQueueType, svc.defaultQueueType),
		}
		shown = append(shown, admin.VHost{Name: v.Name, VHostMetadata: metadata, Metadata: metadata, Protected: v.Protected, ClusterState: nodes, Limits: v.Limits})
	}
	return shown
}

func (svc *accessService) PutVHost(ctx context.Context, by admin.Actor, name string, metadata admin.VHostMetadata) (bool, error) {
	commands := []topology.Command{&topology.PutVHost{Name: name, Description: metadata.Description, Tags: metadata.Tags, DefaultQueueType: metadata.DefaultQueueType}}
	creating := svc.core.State().VHost(name) == nil
	if creating && !by.Local {
		commands = append(commands, &topology.SetPermission{Permission: topology.Permission{User: by.User, VHost: name, Configure: ".*", Write: ".*", Read: ".*"}})
	}
	return creating, commit(ctx, svc.core, commands...)
}

func (svc *accessService) DeleteVHost(ctx context.Context, name string) error {
	return commit(ctx, svc.core, &topology.DeleteVHost{Name: name})
}

func (svc *accessService) ProtectVHost(ctx context.Context, name string, protected bool) error {
	return commit(ctx, svc.core, &topology.ProtectVHost{Name: name, Protected: protected})
}

func (svc *accessService) SetVHostLimit(ctx context.Context, vhost, limit string, value int64) error {
	return commit(ctx, svc.core, &topology.SetVHostLimit{VHost: vhost, Name: limit, Value: value})
}

func (svc *accessService) OwnVHosts(user string) (own admin.Scope) {
	for v := range svc.core.State().VHosts() {
		if v.Permission(user) != nil {
			own.VHosts = append(own.VHosts, v.Name)
		}
	}
	return own
}

func (svc *accessService) Permissions(scope admin.Scope) (shown []admin.Permission) {
	for _, v := range vhostsIn(svc.core.State(), scope) {
		for p := range v.Permissions() {
			shown = append(shown, admin.Permission{User: p.User, VHost: p.VHost, Configure: p.Configure, Write: p.Write, Read: p.Read})
		}
	}
	slices.SortFunc(shown, func(a, b admin.Permission) int { return cmp.Compare(a.User, b.User) })
	return shown
}

func (svc *accessService) SetPermission(ctx context.Context, p admin.Permission) (bool, error) {
	return put(ctx, svc.core, &topology.SetPermission{Permission: topology.Permission{User: p.User, VHost: p.VHost, Configure: p.Configure, Write: p.Write, Read: p.Read}})
}

func (svc *accessService) ClearPermission(ctx context.Context, vhost, user string) error {
	return commit(ctx, svc.core, &topology.ClearPermission{User: user, VHost: vhost})
}

func (svc *accessService) TopicPermissions(scope admin.Scope) (shown []admin.TopicPermission) {
	for _, v := range vhostsIn(svc.core.State(), scope) {
		for p := range v.TopicPermissions() {
			shown = append(shown, admin.TopicPermission{User: p.User, VHost: p.VHost, Exchange: p.Exchange, Write: p.Write, Read: p.Read})
		}
	}
	slices.SortFunc(shown, func(a, b admin.TopicPermission) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Exchange, b.Exchange))
	})
	return shown
}

func (svc *accessService) SetTopicPermission(ctx context.Context, p admin.TopicPermission) (bool, error) {
	return put(ctx, svc.core, &topology.SetTopicPermission{TopicPermission: topology.TopicPermission{User: p.User, VHost: p.VHost, Exchange: p.Exchange, Write: p.Write, Read: p.Read}})
}

func (svc *accessService) ClearTopicPermissions(ctx context.Context, vhost, user, exchange string, all bool) error {
	return commit(ctx, svc.core, &topology.ClearTopicPermission{User: user, VHost: vhost, Exchange: exchange, All: all})
}
