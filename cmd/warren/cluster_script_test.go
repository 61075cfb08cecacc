//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/test/brokertest"
)

// Nodes ignore SIGHUP, so the script has to stop them. Stand-ins keep the usual ports free.
func TestClusterScriptStopsItsNodesWhenItsTerminalCloses(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	source, err := os.ReadFile("../../scripts/cluster")
	brokertest.Must(t, err)
	shell, err := exec.LookPath("sh")
	brokertest.Must(t, err)
	m.write("serve", "trap '' HUP; echo process started; exec tail -f /dev/null")
	brokertest.Must(t, os.Mkdir(m.dir+"/bin", 0o700))
	brokertest.Must(t, os.Symlink(shell, m.dir+"/bin/warren")) // `bin/warren serve` runs the file above.

	output, input, err := os.Pipe()
	brokertest.Must(t, err)
	brokertest.Must(t, output.SetReadDeadline(time.Now().Add(brokertest.Patience)))
	script := exec.CommandContext(t.Context(), "bash", m.write("scripts/cluster", string(source)))
	script.Env, script.Stdout, script.SysProcAttr = []string{"PATH=" + os.Getenv("PATH")}, input, &syscall.SysProcAttr{Setpgid: true}
	brokertest.Must(t, script.Start())
	brokertest.Must(t, input.Close())
	defer func() {
		_ = syscall.Kill(-script.Process.Pid, syscall.SIGKILL)
		_, _ = script.Wait(), output.Close()
	}()

	// The script announces each node, and each node itself.
	lines := bufio.NewReader(output)
	for range 6 {
		if line, err := lines.ReadString('\n'); !strings.Contains(line, "process") {
			t.Fatalf("the script wrote %q: %v", line, err)
		}
	}
	brokertest.Must(t, script.Process.Signal(syscall.SIGHUP))
	if _, err := io.ReadAll(lines); err != nil {
		t.Fatal("the nodes still hold the output open:", err)
	}
}
