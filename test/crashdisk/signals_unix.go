//go:build unix

package crashdisk

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// ObeySignals lets another process work the disk. SIGUSR1 loses power and then
// calls exit, and each SIGUSR2 stalls the disk or resumes it. It panics if the
// real disk fails while power is lost, since the files are then in no known state.
func (d *Disk) ObeySignals(seed uint64, exit func()) (stop func()) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		var resume func()
		for received := range signals {
			switch {
			case received == syscall.SIGUSR1:
				if err := d.LosePower(seed); err != nil {
					panic(err)
				}
				exit()
			case resume == nil:
				resume = d.Stall()
			default:
				resume()
				resume = nil
			}
		}
		if resume != nil {
			resume()
		}
	}()
	return sync.OnceFunc(func() {
		signal.Stop(signals)
		close(signals)
	})
}
