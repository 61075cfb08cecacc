package localapi

import (
	"os"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/internal/disk"
)

// A node opens its socket only once it serves. While it waits, it leaves the reason as plain
// text in its data directory, and writes it again every few seconds.
const (
	waitingName = "waiting.txt"
	// waitingLife is the age at which the text is taken for that of a node that has died.
	waitingLife = 15 * time.Second
)

// NoteWaiting leaves the reason why the node waits, or with none, removes it.
func NoteWaiting(fs disk.FS, dataDir, reason string) error {
	path := filepath.Join(dataDir, waitingName)
	if reason == "" {
		return fs.Remove(path)
	}
	return disk.WriteFile(fs, path, []byte(reason))
}

// Waiting returns why the node on dataDir waits, or "" if it has not said so lately.
func Waiting(dataDir string) string {
	path := filepath.Join(dataDir, waitingName)
	if info, err := os.Stat(path); err != nil || time.Since(info.ModTime()) > waitingLife {
		return ""
	}
	reason, _ := os.ReadFile(path) // The wait may just have ended.
	return string(reason)
}
