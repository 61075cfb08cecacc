// Package recovery_test checks what is left after directories were copied, or a majority was lost.
package recovery_test

import (
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/offline"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestMain(m *testing.M) { bt.RunWaitingTests(m) }

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	to := filepath.Join(t.TempDir(), "copy")
	bt.Must(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// putBack replaces a stopped node's directory by a copy of another.
func putBack(t *testing.T, n *bt.Node, from string) {
	t.Helper()
	n.Wipe()
	bt.Must(t, os.CopyFS(n.DataDir, os.DirFS(from)))
}

func eachFile(t *testing.T, dir string, visit func(name string, content []byte)) {
	t.Helper()
	bt.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		visit(name, content)
		return err
	}))
}

func checksums(t *testing.T, dir string) map[string][sha256.Size]byte {
	sums := map[string][sha256.Size]byte{}
	eachFile(t, dir, func(name string, content []byte) { sums[name] = sha256.Sum256(content) })
	return sums
}

// withDirectory opens a stopped node's directory for the time of use.
func withDirectory(t *testing.T, n *bt.Node, use func(*offline.Directory)) {
	t.Helper()
	dir, err := offline.Open(crashdisk.New(), n.DataDir)
	bt.Must(t, err)
	defer func() { bt.Must(t, dir.Close()) }()
	use(dir)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func awaitLog(t *testing.T, n *bt.Node, text string, times int) {
	t.Helper()
	bt.Eventually(t, "the log says "+text, func() bool { return strings.Count(n.Log(), text) >= times })
}

// awaitInStep waits until every replica has all of its leader's log.
func awaitInStep(t *testing.T, n *bt.Node) {
	t.Helper()
	bt.Eventually(t, "no replica lags", func() bool {
		status := n.WantSettled()
		for _, group := range append(status.Shards, status.Topology) {
			for _, m := range group.Members {
				if m.Lag > 0 || !m.Online {
					return false
				}
			}
		}
		return true
	})
}
