package config

import (
	"cmp"
	"errors"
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
	// host is distribution.listener.interface. hostInArguments names a variable that
	// gives it as an Erlang argument, which is not read.
	host, hostInArguments string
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
		{"distribution.listener.interface", host(&l.formation.host)},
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
		// A list of one is a broker on its own. With a peer port, it would wait to be called.
		if len(f.nodes) > 1 || c.Listen != "" {
			c.Peers, c.Listen = f.nodes, cmp.Or(c.Listen, ":"+peerPort)
		}
		c.Node = cmp.Or(c.Node, "rabbit")
		if !strings.Contains(c.Node, "@") {
			host, _ := os.Hostname() // Without one, the name is refused below.
			short, _, _ := strings.Cut(host, ".")
			c.Node += "@" + short
		}
		if !slices.ContainsFunc(f.nodes, func(p settings.Peer) bool { return p.Name == c.Node }) {
			l.fail("cluster_formation.classic_config.nodes", fmt.Errorf("this node, %s, is not listed: set RABBITMQ_NODENAME", c.Node))
		}
	}
	if c.Listen != "" {
		c.Secret = cmp.Or(c.Secret, l.env("RABBITMQ_ERLANG_COOKIE"))
	}
	if port, hostless := strings.CutPrefix(c.Listen, ":"); hostless && f.host != "" {
		c.Listen = net.JoinHostPort(f.host, port)
	} else if hostless && f.hostInArguments != "" {
		l.fail(f.hostInArguments, errors.New("inet_dist_use_interface is not read here: set distribution.listener.interface in rabbitmq.conf"))
	}
}
