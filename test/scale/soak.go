//go:build linux

package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	soakTime    = 20 * time.Minute
	soakPeriods = 10
	// Each period has every fault once, and then a calm in which the nodes are read.
	faultTime = 1.0 / 16
)

// soak runs every kind of queue and much churn on three nodes, through faults. Node
// n0 is frozen but never restarted, so that what it leaks adds up.
func soak(t *trial) {
	nodes := t.startNodes(3)
	period := time.Duration(float64(soakTime)*t.fraction) / soakPeriods
	pause := func() { time.Sleep(time.Duration(faultTime * float64(period))) }
	load := startSoakLoad(nodes)
	t.report("after", "each node's MiB, goroutines, open files and MiB on disk; messages and visits")
	began := time.Now()
	for i := range soakPeriods {
		victim := nodes[1+i%2]
		victim.kill()
		pause()
		start(victim)
		for _, n := range []*node{nodes[0], victim} {
			pause()
			n.signal(syscall.SIGSTOP)
			pause()
			n.signal(syscall.SIGCONT)
		}
		time.Sleep(time.Until(began.Add(time.Duration(i+1) * period)))
		load.wantProgress()
		t.report(time.Since(began).Round(time.Second).String(), "%s | %s | %s | %s",
			nodes[0].footprint(), nodes[1].footprint(), nodes[2].footprint(), load)
	}
	load.finish()
	time.Sleep(t.idle)
	t.report("idle", "%s | %s | %s", nodes[0].footprint(), nodes[1].footprint(), nodes[2].footprint())
}

func (n *node) signal(s syscall.Signal) {
	n.mu.Lock()
	process := n.process
	n.mu.Unlock()
	n.must(process.Signal(s))
}

func (n *node) footprint() string {
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.process.Pid))
	n.must(err)
	var onDisk int64
	n.must(filepath.WalkDir(n.dataDir(), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // The node deletes files meanwhile.
		}
		if info, err := entry.Info(); err == nil {
			onDisk += info.Size()
		}
		return nil
	}))
	return fmt.Sprintf("%3d %4d %3d %4d", n.procValue("status", "VmRSS")>>10, n.metric("go_goroutines"), len(files), onDisk>>20)
}
