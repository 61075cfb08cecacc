//go:build unix

package main

import (
	"archive/zip"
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

// rigPatches links in the rig that the source at root has itself, wherever it keeps it.
func rigPatches(root string) []patch {
	rig := "test/chaos/rig"
	if _, err := os.Stat(filepath.Join(root, rig)); err != nil {
		rig = "internal/chaos/rig"
	}
	const file = "cmd/warren/serve.go"
	return []patch{
		{file, "import (", "import (\n\"github.com/warrenmq/warren/" + rig + "\""},
		{file, "(ctx, s)", "(ctx, rig.Apply(s))"},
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

// builds holds the paths of the warren command. Only the upgrade test has a released one.
type builds struct{ current, released string }

// buildAll compiles what the options call for into dir.
func buildAll(ctx context.Context, o options, dir string) (b builds, err error) {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return b, fmt.Errorf("finding Warren's source: %w", err)
	}
	root := strings.TrimSpace(string(module))
	if b.current, err = build(ctx, o, root, dir); err != nil || o.upgradeFrom == "" {
		return b, err
	}
	source := filepath.Join(dir, "released")
	if err := export(ctx, root, o.upgradeFrom, source); err != nil {
		return b, fmt.Errorf("taking %s out of git, which needs a clone that has it: %w", o.upgradeFrom, err)
	}
	b.released, err = build(ctx, o, source, source)
	return b, err
}

// export writes the files of a commit to a new directory.
func export(ctx context.Context, repository, commit, to string) error {
	archive := exec.CommandContext(ctx, "git", "archive", "--format=zip", "-0", "--end-of-options", commit)
	archive.Dir, archive.Stderr = repository, os.Stderr
	packed, err := archive.Output()
	if err != nil {
		return err
	}
	files, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return err
	}
	return os.CopyFS(to, files)
}

// build compiles the warren command, or for a simulation its worker, from root into dir, and returns its path.
func build(ctx context.Context, o options, root, dir string) (string, error) {
	var patches []patch
	if !o.shipped && !o.simulate {
		patches = rigPatches(root)
	}
	if o.sabotage != "" {
		patches = append(patches, sabotages()[o.sabotage].patch)
	}
	overlay, err := writeOverlay(root, dir, patches)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "warren")
	verb, target := []string{"build"}, "./cmd/warren"
	if o.simulate {
		verb, target = []string{"test", "-c", "-vet=off"}, "./test/chaos"
	}
	cmd := exec.CommandContext(ctx, "go", append(verb, "-trimpath", fmt.Sprint("-race=", o.race), "-overlay", overlay, "-o", binary, target)...)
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
			return "", fmt.Errorf("%s has %q %d times instead of once: update test/chaos/build.go", p.file, p.old, count)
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
