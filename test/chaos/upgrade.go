//go:build unix

package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/feature"
)

// The upgrade test is two rounds with a fixed schedule. Each begins on the released build,
// under the same load and with the same audit as any other round.

func upgradeOfThree() []fault {
	return []fault{
		// The level must wait for n2 in the end, although it has once announced its support.
		{name: "upgrade-and-roll-back", strike: func(r *round) {
			r.switchBuild(r.member("n2"), (*node).stop, false)
			r.wantLevel(feature.First, "n0", "n1")
			r.switchBuild(r.member("n0"), (*node).stop, false)
			r.wantLevel(feature.First, "n1")
			r.switchBuild(r.member("n2"), func(n *node) { r.kill(n) }, true)
			r.wantLevel(feature.First, "n1", "n2")
		}},
		{name: "upgrade-after-kill", strike: func(r *round) {
			r.switchBuild(r.member("n1"), func(n *node) { r.kill(n) }, false)
			r.wantLevel(feature.First, "n2")
		}},
		{name: "released-catches-up", strike: (*round).catchUpReleased},
		{name: "upgrade-last", strike: func(r *round) {
			r.switchBuild(r.member("n2"), (*node).stop, false)
			r.wantLevel(feature.Newest)
		}},
		{name: "released-is-refused", strike: (*round).refuseReleased},
	}
}

func upgradeOfOne() []fault {
	return []fault{{name: "upgrade-lone-node", strike: func(r *round) {
		n := r.member("n0")
		r.sleep(2 * time.Second) // The queues fill with messages that are held, delayed and dying.
		r.kill(n)
		n.released = false
		n.start()
		r.await("n0 to serve", n.serving)
		status, err := n.status()
		if r.must(err); status.FeatureLevel != feature.Newest {
			r.complain("a lone node serves at feature level %d", status.FeatureLevel)
		}
		r.wantLevel(feature.Newest)
	}}}
}

// switchBuild restarts a node as the released build or as this one. The clients of the
// other nodes may see only a pause.
func (r *round) switchBuild(n *node, end func(*node), released bool) {
	r.notePause("change of build", r.spare(n, func() {
		end(n)
		n.released = released
		n.start()
		r.awaitWhole()
		r.awaitConfirms(r.members())
	}))
}

// wantLevel waits until every upgraded node shows the level and the nodes that are behind,
// and every replica is at that level. A level never falls, so one that is too high stays so.
func (r *round) wantLevel(level feature.Level, behind ...string) {
	r.retry(fmt.Sprint("feature level ", level), func() error {
		for _, n := range r.members() {
			if n.released {
				continue
			}
			status, err := n.status()
			if err != nil {
				return err
			}
			if status.FeatureLevel != level || !slices.Equal(status.NodesBehind, behind) || !allAt(status, level) {
				return fmt.Errorf("%+v", status)
			}
		}
		return nil
	})
}

func allAt(status admin.ClusterStatus, level feature.Level) bool {
	// Before the rise, a node may be down or too old to say.
	differs := func(other feature.Level) bool { return other != level && (other != 0 || level == feature.Newest) }
	for _, group := range append(status.Shards, status.Topology) {
		if slices.ContainsFunc(group.Members, func(m admin.ReplicaStatus) bool { return differs(m.FeatureLevel) }) {
			return false
		}
	}
	return !slices.ContainsFunc(status.Nodes, func(n admin.MemberStatus) bool { return differs(n.ClassicFeatureLevel) })
}

// catchUpReleased keeps the last released node away until the upgraded ones have dropped
// the log that it lacks, so that it must read their snapshots of the topology and of every shard.
func (r *round) catchUpReleased() {
	old, operator := r.member("n2"), r.member("n0")
	groups := append(slices.Clone(r.lastStatus.Shards), r.lastStatus.Topology)
	old.stop()
	// The topology keeps 16 MiB of log for a follower, and a shard of the rigged build up to 8.
	const parts, partBytes = 24, 900 << 10
	for i := range parts {
		r.must(operator.request(http.MethodPut, "global-parameters/filler", map[string]string{"value": strings.Repeat(string(rune('a'+i)), partBytes)}, nil))
	}
	operator.order(http.MethodDelete, "global-parameters/filler", nil)
	operator.once("filling the shards' logs", func(v *visit) error {
		if err := v.Confirm(false); err != nil {
			return err
		}
		for range parts {
			confirm, err := v.PublishWithDeferredConfirm(probeExchange, "", false, false, amqp.Publishing{Body: make([]byte, partBytes)})
			if err != nil {
				return err
			} else if !confirm.Wait() {
				return errNacked
			}
		}
		return nil
	})
	r.wantLevel(feature.First, old.name)

	before := len(old.log())
	old.start()
	for _, group := range groups {
		r.await("a snapshot of "+group.Name+" to reach "+old.name, func() bool {
			return slices.ContainsFunc(strings.Split(old.log()[before:], "\n"), func(line string) bool {
				return strings.Contains(line, "from the leader's snapshot") && strings.Contains(line, "group="+group.Name+" ")
			})
		})
	}
	// What it has installed is put to use: the rest cannot commit without it.
	r.recover()
	r.switchBuild(r.member("n1"), (*node).stop, false)
	r.wantLevel(feature.First, old.name)
}

// refuseReleased starts the released build in place of a member of the upgraded cluster,
// first on that member's data directory and then on an empty one.
func (r *round) refuseReleased() {
	n := r.member("n2")
	n.stop()
	n.released = true
	before := r.fingerprint(n.dir())
	ctx, cancel := context.WithTimeout(r.ctx, requestTimeout)
	defer cancel()
	if output, err := r.platform.(*processes).command(ctx, n).CombinedOutput(); err == nil || !strings.Contains(string(output), "the data directory has format version") {
		r.complain("the released build did not refuse an upgraded data directory: %v: %.400s", err, output)
	}
	if !maps.Equal(before, r.fingerprint(n.dir())) {
		r.complain("the released build changed an upgraded data directory")
	}

	kept, logged := n.dir()+".kept", len(n.log())
	r.must(os.Rename(n.dir(), kept))
	n.start()
	r.await("both sides to say why "+n.name+" is refused", func() bool {
		return strings.Contains(n.log()[logged:], "upgrade Warren") && strings.Contains(r.member("n0").log(), "upgrade Warren on it")
	})
	if n.serving() {
		r.complain("the released build serves beside an upgraded cluster")
	}
	r.kill(n)
	r.must(os.RemoveAll(n.dir()))
	r.must(os.Rename(kept, n.dir()))
	n.released = false
	r.recover()
	r.wantLevel(feature.Newest)
}

// fingerprint returns a hash of each file below dir.
func (r *round) fingerprint(dir string) map[string][sha256.Size]byte {
	hashes := map[string][sha256.Size]byte{}
	r.must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		hashes[path] = sha256.Sum256(content)
		return err
	}))
	return hashes
}
