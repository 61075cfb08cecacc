package definitions

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/topology"
)

func (p *planner) user(entry *object) bool {
	entry.require("name", "tags")
	u := &topology.PutUser{Name: entry.text("name"), Tags: entry.tags("tags"), Algorithm: entry.text("hashing_algorithm")}
	if short := "rabbit_password_hashing_" + strings.ToLower(u.Algorithm); auth.HashSize(short) > 0 {
		u.Algorithm = short
	}
	plain, encoded := entry.text("password"), strings.TrimSpace(entry.text("password_hash"))
	switch {
	case plain != "" && encoded != "":
		entry.fail("give password or password_hash, not both")
	case plain != "":
		u.PasswordHash = auth.HashPassword(cmp.Or(u.Algorithm, topology.DefaultAlgorithm), plain)
	case encoded != "":
		p.readHash(entry, u, encoded)
	}
	p.add(u)
	limits := entry.limits("limits")
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		p.add(&topology.SetUserLimit{User: u.Name, Name: name, Value: limits[name]})
	}
	return true
}

func (p *planner) readHash(entry *object, u *topology.PutUser, encoded string) {
	var err error
	if u.PasswordHash, err = base64.StdEncoding.DecodeString(encoded); err != nil {
		entry.fail("password_hash is not base64")
		return
	}
	// Old exports and hand-written files do not say which algorithm they used.
	for _, algorithm := range []string{topology.SHA256, topology.SHA512, topology.MD5} {
		if u.Algorithm == "" && len(u.PasswordHash) == auth.HashSize(algorithm) {
			u.Algorithm = algorithm
		}
	}
	if algorithm := cmp.Or(u.Algorithm, topology.DefaultAlgorithm); len(u.PasswordHash) != auth.HashSize(algorithm) {
		p.warn("password_hash has the wrong length for %s, so no password will match it", algorithm)
	}
}

func (p *planner) vhost(entry *object) bool {
	entry.require("name")
	name := entry.text("name")
	entry.lift("metadata")
	v := &topology.PutVHost{Name: name, Description: entry.text("description"), Tags: entry.tags("tags"), DefaultQueueType: entry.text("default_queue_type")}
	if v.DefaultQueueType == unsetByErlang {
		v.DefaultQueueType = ""
	}
	p.add(v)
	p.defaultTypes[name] = v.DefaultQueueType
	if entry.has("protected_from_deletion") {
		p.add(&topology.ProtectVHost{Name: name, Protected: entry.flag("protected_from_deletion", false)})
	}
	p.vhostLimits(name, entry)
	return true
}

func (p *planner) vhostLimits(vhost string, entry *object) {
	limits := entry.limits("limits")
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		p.add(&topology.SetVHostLimit{VHost: vhost, Name: name, Value: limits[name]})
	}
}

func (p *planner) permission(entry *object) bool {
	entry.require("user", "vhost", "configure", "write", "read")
	return p.add(&topology.SetPermission{Permission: topology.Permission{
		User: entry.text("user"), VHost: entry.text("vhost"),
		Configure: entry.text("configure"), Write: entry.text("write"), Read: entry.text("read"),
	}})
}

func (p *planner) topicPermission(entry *object) bool {
	entry.require("user", "vhost", "exchange", "write", "read")
	return p.add(&topology.SetTopicPermission{TopicPermission: topology.TopicPermission{
		User: entry.text("user"), VHost: entry.text("vhost"), Exchange: entry.text("exchange"),
		Write: entry.text("write"), Read: entry.text("read"),
	}})
}
