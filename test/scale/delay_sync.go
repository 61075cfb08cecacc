//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// heldSyncs of one process may be delayed at once. Further ones wait for their turn.
const heldSyncs = 1024

// syncDelay holds back each fsync and fdatasync of the programs that it starts, and then lets it
// run. It uses seccomp_unotify(2), which needs Linux 5.5, and neither root nor a change to the
// program. So it also catches the syncs that a library makes by itself.
type syncDelay struct {
	*delays
	delay time.Duration
	count atomic.Int64
}

// notification and response are the kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id uint64
		_  [72]byte
	}
	response struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

func (d *syncDelay) start(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		// The child inherits the filter of this thread, which is never unlocked and so runs nothing else.
		runtime.LockOSThread()
		listener, err := filterSyncs()
		if err != nil {
			started <- fmt.Errorf("delaying syncs with seccomp: %w", err)
			return
		}
		go d.hold(listener)
		started <- cmd.Start()
	}()
	return <-started
}

// filterSyncs returns the file on which the syncs of this thread and its children are announced.
func filterSyncs() (*os.File, error) {
	const jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // The number of the system call.
		{Code: jumpIfEqual, K: unix.SYS_FSYNC, Jt: 2},
		{Code: jumpIfEqual, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return nil, errno
	}
	if err := unix.SetNonblock(int(fd), true); err != nil {
		return nil, err
	}
	return os.NewFile(fd, "syncs"), nil
}

// hold serves a listener until no process has its filter.
func (d *syncDelay) hold(listener *os.File) {
	raw, err := listener.SyscallConn()
	d.fail(err)
	held := make(chan timed[uint64], heldSyncs)
	defer close(held)
	go func() {
		actWhenDue(d.delays, held, func(id uint64) {
			d.fail(raw.Control(func(fd uintptr) {
				d.control(fd, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}))
			}))
		})
		d.fail(listener.Close())
	}()
	d.fail(raw.Read(func(fd uintptr) (done bool) {
		for {
			// Receiving blocks whatever the file's mode, so it must be known that there is something.
			state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			if _, err := unix.Poll(state, 0); errors.Is(err, unix.EINTR) {
				continue
			} else if d.fail(err); state[0].Revents&unix.POLLIN == 0 {
				return state[0].Revents&unix.POLLHUP != 0
			}
			var n notification
			if d.control(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) {
				d.count.Add(1)
				held <- timed[uint64]{n.id, time.Now().Add(d.delay)}
			}
		}
	}))
}

// control reports false if a signal has taken the sync's thread away. A thread that lives on syncs again.
func (d *syncDelay) control(fd, request uintptr, argument unsafe.Pointer) bool {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument)); errno {
		case 0, unix.ENOENT:
			return errno == 0
		case unix.EINTR:
		default:
			d.fail(fmt.Errorf("delaying a sync: %w", errno))
		}
	}
}
