//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
)

const startedLine = "Server startup complete"

var (
	listenerLine = regexp.MustCompile(`(?:started TCP listener|Listening for (peers)) on ([\d.:]+)(?:.*protocol=(\w+))?`)
	crashMarks   = []string{"\npanic: ", "\nfatal error: ", "DATA RACE", " [running]:", "Bug while serving"}
)

// logReader keeps a process's output in a file, and reads each line as it comes.
type logReader struct {
	node    *node
	life    *life
	file    *os.File
	partial []byte
	last    atomic.Value
	// dumping is set once the stacks have begun that the round asked for.
	dumping bool
}

func (w *logReader) Write(p []byte) (int, error) {
	w.partial = append(w.partial, p...)
	for !w.dumping {
		line, rest, whole := bytes.Cut(w.partial, []byte("\n"))
		if !whole {
			break
		}
		w.last.Store(string(line))
		w.read(string(line))
		w.partial = rest
	}
	return w.file.Write(p)
}

func (w *logReader) lastLine() string { return fmt.Sprint(w.last.Load()) }

func (w *logReader) read(line string) {
	n, l := w.node, w.life
	if match := listenerLine.FindStringSubmatch(line); match != nil {
		protocol := match[1]
		if protocol == "" {
			protocol = match[3]
		}
		l.addresses.Store(protocol, match[2])
	}
	if strings.Contains(line, startedLine) {
		l.serving.Store(true)
	}
	w.dumping = l.stopping.Load() && strings.HasPrefix(line, "SIGQUIT")
	// A replica that is rebuilt from the others would hide a fault of recovery.
	wrong := strings.Contains(line, "is damaged") && !n.damaged.Load()
	for _, mark := range crashMarks {
		wrong = wrong || strings.Contains("\n"+line, mark)
	}
	if wrong {
		n.round.complain("%s logged: %.400s", n, line)
	}
}

// log returns all that the node has logged, in all its lives.
func (n *node) log() string {
	text, err := os.ReadFile(n.logPath())
	n.round.must(err)
	return string(text)
}
