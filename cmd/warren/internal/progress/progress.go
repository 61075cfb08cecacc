// Package progress shows how far a long command has got: as a bar on a terminal, and
// elsewhere as a line now and then, which suits a log.
package progress

import (
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/schollz/progressbar/v3"
)

const logInterval = 5 * time.Second

// Bar is for one goroutine. A failure to draw it is no reason to stop the work.
type Bar struct {
	out    io.Writer
	unit   string
	logged time.Time
	drawn  *progressbar.ProgressBar // Nil unless out is a terminal.
}

// New returns a bar that counts in a unit, such as "messages".
func New(out io.Writer, unit string) *Bar {
	b := &Bar{out: out, unit: unit, logged: time.Now()}
	if isTerminal(out) {
		b.drawn = progressbar.NewOptions(-1,
			progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(unit), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(500*time.Millisecond), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0)) // No goroutine may draw over other output.
		b.drawn.Reset() // This starts the throttle, so a command that ends quickly draws nothing.
	}
	return b
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(fs.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}

// Show may be called at any rate. total is 0 if it is unknown.
func (b *Bar) Show(done, total int64) {
	if total > 0 {
		total = max(total, done)
	}
	if b.drawn != nil {
		if total > 0 && total != b.drawn.State().Max {
			b.drawn.ChangeMax64(total)
		}
		_ = b.drawn.Set64(done)
	} else if time.Since(b.logged) >= logInterval {
		b.logged = time.Now()
		count := fmt.Sprint(done)
		if total > 0 {
			count += fmt.Sprint(" of ", total)
		}
		_, _ = fmt.Fprintln(b.out, count, b.unit)
	}
}

// Clear takes the bar off the terminal, so that something else can be printed.
func (b *Bar) Clear() {
	if b.drawn != nil {
		_ = b.drawn.Clear()
	}
}
