package host

import "golang.org/x/sys/unix"

// TotalMemory returns the memory that the process may use, in bytes.
func TotalMemory() int64 {
	size, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return Unknown
	}
	return int64(size)
}

// ResidentMemory returns the memory that the process uses, in bytes.
func ResidentMemory() int64 { return runtimeMemory() }
