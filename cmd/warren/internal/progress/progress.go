// Package progress shows how far a long command has got.
package progress

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// Bar is for one goroutine. A failure to draw it is no reason to stop the work.
type Bar struct{ bar *progressbar.ProgressBar }

// New returns a bar that counts in a unit, such as "messages".
func New(out io.Writer, unit string) *Bar {
	bar := progressbar.NewOptions(-1,
		progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(unit), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(500*time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetSpinnerChangeInterval(0)) // No goroutine may draw over other output.
	bar.Reset() // This starts the throttle, so a command that ends quickly draws nothing.
	return &Bar{bar}
}

// Show may be called at any rate. total is 0 if it is unknown.
func (b *Bar) Show(done, total int64) {
	if total > 0 && max(total, done) != b.bar.State().Max {
		b.bar.ChangeMax64(max(total, done))
	}
	_ = b.bar.Set64(done)
}

// Clear takes the bar off the terminal, so that something else can be printed.
func (b *Bar) Clear() { _ = b.bar.Clear() }
