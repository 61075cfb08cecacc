package config

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/settings"
)

// peerPort is where RabbitMQ's nodes listen for each other, and so what networks allow.
const peerPort = "25672"

// formationKeys are cluster_formation.*. Ignoring them would start separate
// brokers behind one address, so they are followed or refused.
type formationKeys struct {
	backend entry
	nodes   []settings.Peer
}

func (l *loader) clusterKeys() []key {
	setBackend := func(string) error { l.formation.backend = l.at; return nil }
	return []key{
		{"cluster_name", l.literal(&l.Cluster.Name)},
		{"cluster_formation.peer_discovery_backend", setBackend},
		{"cluster_formation.backend", setBackend},
		{"cluster_formation.classic_config.nodes.*", func(name string) error {
			_, host, _ := strings.Cut(name, "@")
			if host == "" {
				return fmt.Errorf("%.100q is not NAME@HOST", name)
			}
			l.formation.nodes = append(l.formation.nodes, settings.Peer{Name: name, Address: net.JoinHostPort(host, peerPort)})
			return nil
		}},
		{"cluster_formation.**", ignore("a cluster forms from a fixed list of nodes")},
	}
}

func (l *loader) settleCluster() {
	c, f := &l.Cluster, l.formation
	switch {
	case c.Peers != nil:
	case f.backend.value != "" && !strings.HasSuffix(f.backend.value, "classic_config") && f.backend.value != "classic":
		l.fail(f.backend.place(), fmt.Errorf("Warren cannot discover peers with %.100s: list them in warren.peers", f.backend.value))
	case f.nodes != nil:
		c.Peers, c.Listen = f.nodes, cmp.Or(c.Listen, ":"+peerPort)
		if c.Node == "" {
			c.Node = "rabbit"
		}
		if !strings.Contains(c.Node, "@") {
			host, _ := os.Hostname() // Without one, the name is refused below.
			short, _, _ := strings.Cut(host, ".")
			c.Node += "@" + short
		}
		if !slices.ContainsFunc(c.Peers, func(p settings.Peer) bool { return p.Name == c.Node }) {
			l.fail("cluster_formation.classic_config.nodes", fmt.Errorf("this node, %s, is not listed: set RABBITMQ_NODENAME", c.Node))
		}
	}
	if c.Listen != "" {
		c.Secret = cmp.Or(c.Secret, l.env("RABBITMQ_ERLANG_COOKIE"))
	}
}
