package mgmt_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/localapi"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestSocketThatAFullDiskKeptShutOpensOnceThereIsRoom(t *testing.T) {
	n, full := brokertest.Start(t), crashdisk.New()
	full.Inject(func(crashdisk.Op, string) error { return syscall.ENOSPC })
	n.Options = []brokertest.Option{func(s *settings.Settings) { s.FS = full }}
	a := serve(t, n)
	if _, err := localapi.Client(n.DataDir); err == nil {
		t.Fatal("the token was written to a full disk")
	}

	full.Inject(nil)
	brokertest.Eventually(t, "the token has been written", func() bool {
		_, err := localapi.Client(n.DataDir)
		return err == nil
	})
	a.base, a.client = localapi.BaseURL, must(localapi.Client(n.DataDir))(t)
	a.get("overview")
}

// On a full disk, the only room for the token is that which the last one took.
func TestTokenIsWrittenOverTheLastOne(t *testing.T) {
	dir := t.TempDir()
	listen := func() (*localapi.Listener, disk.FileID) {
		return must(localapi.Listen(dir))(t), must(disk.OS{}.Identify(filepath.Join(dir, "admin.json")))(t)
	}
	stopped, first := listen()
	held := must(os.Open(filepath.Join(dir, "admin.json")))(t) // So that no new file gets its number.
	brokertest.Must(t, stopped.Close())
	killed, afterAStop := listen()
	brokertest.Must(t, killed.Listener.Close())
	last, afterAKill := listen()
	brokertest.Must(t, errors.Join(last.Close(), held.Close()))
	equal(t, afterAStop.Number, first.Number)
	equal(t, afterAKill.Number, first.Number)
}
