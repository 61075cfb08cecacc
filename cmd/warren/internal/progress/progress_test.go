package progress_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/progress"
)

func TestOnlyALongCommandDrawsItsProgress(t *testing.T) {
	for total, want := range map[int64]string{0: "(700/-)", 1000: "(700/1000)"} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			bar := progress.New(&out, "messages")
			bar.Show(300, total)
			if bar.Clear(); out.Len() > 0 {
				t.Errorf("drew %q at once", out.String())
			}
			time.Sleep(time.Second)
			if bar.Show(700, total); !strings.Contains(out.String(), want) {
				t.Errorf("drew %q, want %q in it", out.String(), want)
			}
			if bar.Clear(); !strings.HasSuffix(out.String(), " \r") {
				t.Errorf("left %q on the terminal", out.String())
			}
		})
	}
}
