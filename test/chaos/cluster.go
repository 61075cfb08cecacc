//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/admin"
)

const requestTimeout = 15 * time.Second

// members returns the nodes that belong to the cluster now.
func (r *round) members() []*node { return *r.nodes.Load() }

func (r *round) setMembers(nodes []*node) { r.nodes.Store(&nodes) }

func (r *round) others(nodes ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(r.members()), func(n *node) bool { return slices.Contains(nodes, n) })
}

func (r *round) newNode() *node {
	n := &node{round: r, name: fmt.Sprint("n", len(r.everyNode)), released: r.released}
	var err error
	n.proxy, err = r.platform.admit(n)
	r.must(err)
	r.everyNode = append(r.everyNode, n)
	r.byName.Store(n.name, n)
	return n
}

// peerAddress returns where a node listens for its peers now, if it does.
func (r *round) peerAddress(name string) string {
	if n, known := r.byName.Load(name); known {
		return n.(*node).address("peers")
	}
	return ""
}

func peerList(nodes []*node) string {
	var list []string
	for _, n := range nodes {
		list = append(list, n.name+"="+n.proxy)
	}
	return strings.Join(list, ",")
}

func (r *round) found(size int) {
	var nodes []*node
	for range size {
		nodes = append(nodes, r.newNode())
	}
	r.setMembers(nodes)
	for _, n := range nodes {
		n.peers = nodes
		n.start()
	}
	r.awaitWhole()
}

// request calls the node's HTTP API.
func (n *node) request(method, path string, body, answer any) error {
	address := n.address("http")
	if address == "" {
		return fmt.Errorf("%s is not serving", n)
	}
	var encoded []byte
	if body != nil {
		encoded, _ = json.Marshal(body) // Only plain maps are sent.
	}
	ctx, cancel := context.WithTimeout(n.round.ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address+"/api/"+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := n.round.http.Do(request)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return err
	} else if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s on %s: %s: %s", method, path, n, response.Status, text)
	} else if answer == nil {
		return nil
	}
	return json.Unmarshal(text, answer)
}

// order gives an operator's order through a node, which must take it at once.
func (n *node) order(method, path string, body any) {
	n.round.note("%s %s on %s", method, path, n)
	n.round.must(n.request(method, path, body, nil))
}

func (n *node) status() (status admin.ClusterStatus, err error) {
	err = n.request(http.MethodGet, "cluster", nil, &status)
	return status, err
}

// awaitWhole waits until every member runs and votes in all its groups.
func (r *round) awaitWhole() {
	r.retry("the cluster to be whole", func() error {
		members := r.members()
		for _, n := range members {
			if !n.serving() {
				return fmt.Errorf("%s has not finished starting", n)
			}
		}
		status, err := members[0].status()
		if err != nil {
			return err
		}
		whole := len(status.Nodes) == len(members)
		for _, n := range status.Nodes {
			whole = whole && n.State == admin.NodeRunning
		}
		for _, group := range append(status.Shards, status.Topology) {
			whole = whole && group.Leader != "" && !slices.ContainsFunc(group.Members, func(m admin.ReplicaStatus) bool { return !m.Online || m.Role != "voter" })
		}
		if !whole {
			return fmt.Errorf("%+v", status)
		}
		r.lastStatus = status
		return nil
	})
}

// leader picks a node that led a shard when the cluster was last whole.
func (r *round) leader() *node {
	shards := r.lastStatus.Shards
	return r.member(shards[r.random.Uint64()%uint64(len(shards))].Leader)
}

func (r *round) member(name string) *node {
	return r.members()[slices.IndexFunc(r.members(), func(n *node) bool { return n.name == name })]
}

// pick returns count of the nodes at random.
func (r *round) pick(count int, nodes []*node) []*node {
	nodes = slices.Clone(nodes)
	r.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes[:count]
}

func (r *round) anyBut(nodes ...*node) *node { return r.pick(1, r.others(nodes...))[0] }
