//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// patch changes one place in one file for a single build, through go build's
// overlay. The product therefore needs no switch that a user could find.
type patch struct{ file, old, new string }

func rigPatches() []patch {
	const file = "cmd/warren/serve.go"
	return []patch{
		{file, "import (", "import (\n\"github.com/warrenmq/warren/internal/chaos/rig\""},
		{file, "broker.StartNode(ctx, s)", "broker.StartNode(ctx, rig.Apply(s))"},
	}
}

// sabotage is a broken promise, and the faults that should expose it.
type sabotage struct {
	patch  patch
	faults string
}

func sabotages() map[string]sabotage {
	return map[string]sabotage{
		"fsync": {patch{
			"raftstore/log.go",
			"_, err := l.entries.Sync()", "var err error",
		}, "power-all"},
		"classic-fsync": {patch{
			"raftstore/log.go",
			"return l.entries.Sync()", "return l.LastIndex()",
		}, "power-all"},
		"majority": {patch{
			"raftstore/internal/transport/replicate.go",
			"s.accepted && s.acked >= last", "s.accepted && s.sent.Index >= last",
		}, "isolate-leader"},
	}
}

// build compiles the warren command into dir, and returns its path.
func build(ctx context.Context, o options, dir string) (string, error) {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding Warren's source: %w", err)
	}
	root := strings.TrimSpace(string(module))
	var patches []patch
	if !o.shipped {
		patches = rigPatches()
	}
	if o.sabotage != "" {
		patches = append(patches, sabotages()[o.sabotage].patch)
	}
	overlay, err := writeOverlay(root, dir, patches)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "warren")
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", fmt.Sprint("-race=", o.race), "-overlay", overlay, "-o", binary, "./cmd/warren")
	cmd.Dir, cmd.Stderr = root, os.Stderr
	return binary, cmd.Run()
}

func writeOverlay(root, dir string, patches []patch) (string, error) {
	replacements := map[string]string{}
	for i, p := range patches {
		original := filepath.Join(root, p.file)
		current, patched := replacements[original]
		if !patched {
			current = original
		}
		source, err := os.ReadFile(current)
		if err != nil {
			return "", err
		}
		if count := bytes.Count(source, []byte(p.old)); count != 1 {
			return "", fmt.Errorf("%s has %q %d times instead of once: update internal/chaos/build.go", p.file, p.old, count)
		}
		replacements[original] = filepath.Join(dir, fmt.Sprintf("patched-%d.txt", i))
		if err := os.WriteFile(replacements[original], bytes.Replace(source, []byte(p.old), []byte(p.new), 1), 0o600); err != nil {
			return "", err
		}
	}
	encoded, err := json.Marshal(map[string]any{"Replace": replacements})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, "overlay.json")
	return overlay, os.WriteFile(overlay, encoded, 0o600)
}
