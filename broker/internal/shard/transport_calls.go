package shard

import "github.com/warrenmq/warren/internal/peer"

// Mesh returns the way for replicas to call each other, which is nil on a node that is alone, and
// this node's name in it.
func (t *Transport) Mesh() (mesh *peer.Mesh, name string) { return t.mesh, t.name }
