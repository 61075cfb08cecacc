// Package progress shows how far a long command has got: as a bar on a terminal, and
// elsewhere as a line now and then, which suits a log.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

const (
	width = 30

	terminalInterval = 100 * time.Millisecond
	logInterval      = 5 * time.Second
)

// Bar is for one goroutine. A failure to draw it is no reason to stop the work.
type Bar struct {
	out      io.Writer
	unit     string
	terminal bool
	drawn    time.Time
	length   int // Of the line that is on the terminal.
}

// New returns a bar that counts in a unit, such as "messages".
func New(out io.Writer, unit string) *Bar {
	b := &Bar{out: out, unit: unit, drawn: time.Now()}
	if file, ok := out.(*os.File); ok {
		info, err := file.Stat()
		b.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return b
}

// Show may be called at any rate. total is 0 if it is unknown.
func (b *Bar) Show(done, total int64) {
	if since := time.Since(b.drawn); since < terminalInterval || !b.terminal && since < logInterval {
		return
	}
	b.drawn = time.Now()
	line := fmt.Sprintf("%d %s", done, b.unit)
	if total > 0 {
		total = max(total, done)
		filled := int(done * width / total)
		line = fmt.Sprintf("[%s%s] %3d%%  %d of %d %s", strings.Repeat("#", filled), strings.Repeat(".", width-filled), done*100/total, done, total, b.unit)
	}
	if !b.terminal {
		_, _ = fmt.Fprintln(b.out, line)
		return
	}
	_, _ = fmt.Fprintf(b.out, "\r%-*s", b.length, line)
	b.length = max(b.length, len(line))
}

// Clear takes the bar off the terminal, so that something else can be printed.
func (b *Bar) Clear() {
	if b.length > 0 {
		_, _ = fmt.Fprintf(b.out, "\r%*s\r", b.length, "")
		b.length = 0
	}
}
