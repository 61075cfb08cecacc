package admin

import (
	"context"

	"github.com/warrenmq/warren/internal/feature"
)

// Members changes which nodes make up the cluster and what each of them does.
// A change returns once it is agreed; ClusterStatus shows how far it has got.
type Members interface {
	ClusterStatus(ctx context.Context) ClusterStatus
	AddNode(ctx context.Context, name, address string) error
	// RemoveNode refuses to lose messages unless force is set.
	RemoveNode(ctx context.Context, name string, force bool) error
	DrainNode(ctx context.Context, name string, drained bool) error
	Rebalance(ctx context.Context) error
}

// ClusterStatus is the cluster as one node sees it.
type ClusterStatus struct {
	ID string `json:"id"`
	// Node is the node that answered.
	Node     string         `json:"node"`
	Nodes    []MemberStatus `json:"nodes"`
	Topology GroupStatus    `json:"topology"`
	Shards   []GroupStatus  `json:"shards"`
	// Waiting says whom elections wait for because of stale replicas, and what to do about it.
	Waiting string `json:"waiting,omitempty"`
	FeatureStatus
}

// FeatureStatus says how far an upgrade is. The first release leaves it out.
type FeatureStatus struct {
	FeatureLevel feature.Level `json:"feature_level"`
	// NewestFeatureLevel is the highest that the answering node supports.
	NewestFeatureLevel feature.Level `json:"newest_feature_level"`
	// NodesBehind keep the cluster from rising to it: each runs an older release, or is unreachable.
	NodesBehind []string `json:"nodes_behind"`
}

// The values of MemberStatus.State.
const (
	NodeRunning = "running"
	// NodeAwaited has been added and has not started yet.
	NodeAwaited = "awaited"
	// NodeUnreachable did not answer, and has not been declared down yet.
	NodeUnreachable = "unreachable"
	NodeDown        = "down"
	NodeDrained     = "drained"
	NodeLeaving     = "leaving"
)

// MemberStatus describes a node.
type MemberStatus struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	State   string `json:"state"`
	// Replicas and Leads count shards.
	Replicas      int `json:"replicas"`
	Leads         int `json:"leads"`
	ClassicQueues int `json:"classic_queues"`
	// SupportedLevel is the newest feature level that the node announces, or 0 if it is unreachable.
	SupportedLevel feature.Level `json:"supported_feature_level"`
	// ClassicFeatureLevel is that of the log of its classic queues, or 0 if it does not say.
	ClassicFeatureLevel feature.Level `json:"classic_feature_level"`
	// ClockSkewMillis is how far its clock is ahead of the majority's, or nil if it has not told.
	ClockSkewMillis *int64 `json:"clock_skew_ms"`
}

// GroupStatus describes a Raft group: a shard, or the topology.
type GroupStatus struct {
	Name string `json:"name"`
	// Leader is empty while there is none.
	Leader string `json:"leader"`
	// Preferred is the member that leads whenever it can.
	Preferred string          `json:"preferred,omitempty"`
	Term      uint64          `json:"term"`
	Queues    int             `json:"queues"`
	Members   []ReplicaStatus `json:"members"`
	// WaitsFor names the absent members without which its stale replicas do not vote.
	WaitsFor []string `json:"waits_for,omitempty"`
}

// RoleStale is a replica that runs on a copy of its files, and has yet to catch up.
const RoleStale = "stale"

// ReplicaStatus describes one member of a Raft group.
type ReplicaStatus struct {
	Node string `json:"node"`
	// Role is voter, joining, stale, leaving or lost.
	Role   string `json:"role"`
	Online bool   `json:"online"`
	// Lag is how many log entries the member is behind its leader.
	Lag uint64 `json:"lag"`
	// FeatureLevel is what the replica's log has raised it to, or 0 if it is offline.
	FeatureLevel feature.Level `json:"feature_level"`
}
