package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/settings"
)

const maxNameLength = 128

// checkSettings returns the list of peers by name.
func checkSettings(s settings.Cluster) (map[string]string, error) {
	clustered := s.Listen != "" || s.Listener != nil
	switch {
	case len(s.Peers) > 0 && !clustered:
		return nil, errors.New("--peers needs --cluster, the address on which this node listens for them")
	case clustered && s.Secret == "":
		return nil, errors.New("refusing to cluster without a secret: give every node the same --cluster-secret")
	case len(s.Peers) > topology.MaxNodes:
		return nil, fmt.Errorf("--peers lists %d nodes, and a cluster has at most %d", len(s.Peers), topology.MaxNodes)
	}
	if s.Node != "" {
		if err := checkName(s.Node); err != nil {
			return nil, err
		}
	}
	listed := map[string]string{}
	for _, p := range s.Peers {
		if err := errors.Join(checkName(p.Name), checkAddress(p.Address)); err != nil {
			return nil, fmt.Errorf("--peers: %w", err)
		}
		if _, twice := listed[p.Name]; twice {
			return nil, fmt.Errorf("--peers lists node %q twice", p.Name)
		}
		listed[p.Name] = p.Address
	}
	return listed, nil
}

func checkName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_@"
	if name == "" || len(name) > maxNameLength || strings.Trim(name, allowed) != "" {
		return fmt.Errorf("node name %.200q must be 1 to %d letters, digits or any of . - _ @", name, maxNameLength)
	}
	return nil
}

func checkAddress(address string) error {
	const maxHostLength = 253
	host, port, _ := net.SplitHostPort(address) // A failure leaves both empty.
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" || len(host) > maxHostLength {
		return fmt.Errorf("address %.300q is not HOST:PORT", address)
	}
	return nil
}

// takeName settles the node's name. It can change only while no other node
// knows it, which lets a node that began without one grow into a cluster.
func (c *Cluster) takeName() error {
	id := c.identity.get()
	c.name = cmp.Or(c.settings.Cluster.Node, id.Name)
	if c.name == id.Name {
		return nil
	}
	if len(id.Peers) > 0 || id.Recovery != nil {
		return fmt.Errorf("%s belongs to node %q of a cluster, not to %q", c.settings.DataDir, id.Name, c.name)
	}
	if id.FormerName != "" && id.ClusterID != "" {
		return fmt.Errorf("%s is half-way to being renamed %q: start it once under that name", c.settings.DataDir, id.Name)
	}
	return c.updateIdentity(func(id *identity) { id.FormerName, id.Name = id.Name, c.name })
}

func (c *Cluster) openMesh() (err error) {
	s, id := c.settings.Cluster, c.identity.get()
	listener := s.Listener
	if listener == nil && s.Listen == "" {
		if len(id.Peers) > 0 {
			return fmt.Errorf("%s belongs to a cluster with %s: start it with --cluster and --cluster-secret",
				c.settings.DataDir, strings.Join(slices.Sorted(maps.Keys(id.Peers)), ", "))
		}
		return nil
	}
	if listener == nil {
		if listener, err = net.Listen("tcp", s.Listen); err != nil {
			return fmt.Errorf("cluster listener: %w", err)
		}
	}
	c.address = cmp.Or(c.listed[c.name], advertised(s.Listen, listener.Addr()))
	c.mesh, err = peer.New(peer.Options{
		Name: c.name, Secret: s.Secret, Cluster: id.ClusterID, Level: c.newestLevel(), RequiredLevel: id.Level,
		Listener: listener, Advertise: c.address, Dial: s.Dial, Log: c.log, Budget: c.settings.Budget,
	})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	c.log.Info("Listening for peers on "+listener.Addr().String(), "node", c.name)
	c.mesh.HandleCall(peer.ServiceCluster, c.handleCall)
	c.mesh.HandleOrdered(peer.ServiceDelegation, c.machine.view.receive)
	c.dialPeers(id.Peers)
	c.dialPeers(c.listed)
	return nil
}

// advertised returns the address to give to peers for a node that is not in
// its own list: the host as configured, since a name outlasts its address.
func advertised(configured string, bound net.Addr) string {
	boundHost, port, _ := net.SplitHostPort(bound.String())
	host, _, _ := net.SplitHostPort(configured)
	if net.ParseIP(boundHost).IsUnspecified() {
		host, _ = os.Hostname() // Without one, peers need this node in their lists.
	}
	return net.JoinHostPort(cmp.Or(host, boundHost), port)
}
