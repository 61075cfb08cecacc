//go:build unix

package crashdisk_test

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/test/crashdisk"
)

func TestSignalCutsThePowerBeforeTheExit(t *testing.T) {
	d, atExit := crashdisk.New(), make(chan error)
	defer d.ObeySignals(1, func() { atExit <- d.Guard(func() error { return nil }) })()
	must(t, syscall.Kill(os.Getpid(), syscall.SIGUSR1))
	if err := <-atExit; !errors.Is(err, crashdisk.ErrPowerLost) {
		t.Fatalf("at the exit the disk answered %v", err)
	}
}
