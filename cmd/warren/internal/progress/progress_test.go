package progress_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/cmd/warren/internal/progress"
)

// terminal is a character device that keeps what is written to it.
type terminal struct {
	fs.File
	strings.Builder
}

func (*terminal) Stat() (fs.FileInfo, error) {
	return fstest.MapFS{"tty": {Mode: fs.ModeDevice | fs.ModeCharDevice}}.Stat("tty")
}

func TestOnlyALongCommandDrawsItsProgress(t *testing.T) {
	for total, want := range map[int64]string{0: "(700/-)", 1000: "(700/1000)"} {
		synctest.Test(t, func(t *testing.T) {
			var out terminal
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

func TestALogGetsAPlainLineEveryFiveSeconds(t *testing.T) {
	for total, want := range map[int64]string{
		0:   "500 messages\n1000 messages\n",
		800: "500 of 800 messages\n1000 of 1000 messages\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			log, err := os.Create(filepath.Join(t.TempDir(), "log"))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = log.Close() }()
			bar := progress.New(log, "messages")
			for second := range int64(13) {
				bar.Show(100*second, total)
				bar.Clear()
				time.Sleep(time.Second)
			}
			if got, err := os.ReadFile(log.Name()); err != nil || string(got) != want {
				t.Errorf("logged %q (%v), want %q", got, err, want)
			}
		})
	}
}
