package config

import (
	"os"
	"path/filepath"
	"strings"
)

// RabbitData returns the directory of a RabbitMQ node that lies in or beside the
// data directory, as in a volume that was RabbitMQ's, or "".
func (c *Config) RabbitData() string {
	for _, dir := range []string{c.DataDir, filepath.Join(c.DataDir, "mnesia"), filepath.Dir(c.DataDir)} {
		entries, _ := os.ReadDir(dir) // What cannot be listed holds nothing to warn of.
		for _, e := range entries {
			if node := filepath.Join(dir, e.Name()); e.IsDir() && strings.Contains(e.Name(), "@") && exists(filepath.Join(node, "msg_stores")) {
				return node
			}
		}
	}
	return ""
}
