package raftstore

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

const (
	votesFileName       = "votes.db"
	defaultStallTimeout = 3 * time.Second
)

// A group's name is also that of its directory.
var groupNamePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// HostConfig configures a Host.
type HostConfig struct {
	// Name is this node's name in its groups and on the mesh.
	Name string
	// FormerName, if set, renames a lone node: a group whose only member has that
	// name becomes this node's.
	FormerName string
	FS         disk.FS
	// Dir holds the votes, and a directory for each group.
	Dir string
	// Mesh is nil on a lone node.
	Mesh *peer.Mesh
	Log  *slog.Logger
	// StallTimeout is how long a leader may wait for its disk before it lets
	// healthier replicas take over. Zero means 3 s.
	StallTimeout time.Duration
	// Attendees names the nodes that an election needs for stale replicas to vote in it, given
	// the voters in a replica's log. It must not block. Nil means those voters.
	Attendees func(group string, voters []string) []string
}

// Host runs the Raft groups of one node. It is safe for concurrent use.
type Host struct {
	config  HostConfig
	votes   *boltstore.Votes
	network *transport.Switch
	// standingAlone holds the last entry for each group that StandAlone was called for.
	standingAlone sync.Map

	mu     sync.Mutex
	groups map[string]*Group // Nil while a group is being opened or removed.
	busy   sync.WaitGroup    // Counts those.
	closed bool
}

// OpenHost opens or creates a node's store of terms and votes.
func OpenHost(config HostConfig) (*Host, error) {
	if config.Name == "" {
		return nil, errors.New("a Raft host needs a name")
	}
	if config.Mesh != nil && config.Mesh.Name() != config.Name {
		return nil, fmt.Errorf("the Raft host %q is called %q on its mesh", config.Name, config.Mesh.Name())
	}
	config.FS = cmp.Or[disk.FS](config.FS, disk.OS{})
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.StallTimeout = cmp.Or(config.StallTimeout, defaultStallTimeout)
	votes, err := boltstore.OpenVotes(config.FS, filepath.Join(config.Dir, votesFileName))
	if err != nil {
		return nil, err
	}
	return &Host{config: config, votes: votes, network: transport.NewSwitch(config.Name, config.Mesh), groups: map[string]*Group{}}, nil
}

// Open starts this node's replica of a group. The machine has been restored from
// the newest snapshot when it returns; later entries follow once a leader commits.
func (h *Host) Open(config GroupConfig) (*Group, error) {
	if err := h.claim(config.Name); err != nil {
		return nil, err
	}
	defer h.busy.Done()
	g, err := openGroup(h, config)
	if err != nil {
		h.release(config.Name)
		return nil, fmt.Errorf("open group %s: %w", config.Name, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.groups[config.Name] = g
	return g, nil
}

// Remove deletes all that the node holds of a group that is not open.
func (h *Host) Remove(group string) error {
	if err := h.claim(group); err != nil {
		return err
	}
	defer h.busy.Done()
	defer h.release(group)
	// After a crash half-way, what is left must not vote.
	if err := h.votes.Update(group, func(b *boltstore.Ballot) { b.Abstaining, b.Stale = true, false }); err != nil {
		return err
	}
	if err := disk.RemoveAll(h.config.FS, filepath.Join(h.config.Dir, group)); err != nil {
		return err
	}
	return h.votes.Update(group, func(b *boltstore.Ballot) { *b = boltstore.Ballot{} })
}

// Close closes the groups that are still open, but not the mesh.
func (h *Host) Close() error {
	h.mu.Lock()
	closed := h.closed
	h.closed = true
	h.mu.Unlock()
	if closed {
		return nil
	}
	h.busy.Wait()
	h.mu.Lock()
	groups := slices.Collect(maps.Values(h.groups))
	h.mu.Unlock()
	var errs []error
	for _, g := range groups {
		errs = append(errs, g.Close())
	}
	return errors.Join(append(errs, h.votes.Close())...)
}

func (h *Host) claim(group string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch _, taken := h.groups[group]; {
	case h.closed:
		return ErrClosed
	case !groupNamePattern.MatchString(group):
		return fmt.Errorf("group name %q is not 1 to 64 letters, digits, '-' or '_'", group)
	case taken:
		return fmt.Errorf("group %s is open", group)
	}
	h.groups[group] = nil
	h.busy.Add(1)
	return nil
}

func (h *Host) release(group string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.groups, group)
}
