package host

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// TotalMemory returns the memory that the process may use, in bytes.
func TotalMemory() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return Unknown
	}
	return LimitedMemory(os.DirFS("/"), int64(info.Totalram)*int64(info.Unit))
}

// ResidentMemory returns the memory that the process uses, in bytes.
func ResidentMemory() int64 {
	text, _ := os.ReadFile("/proc/self/statm")
	if fields := strings.Fields(string(text)); len(fields) > 1 {
		if pages, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
			return pages * int64(os.Getpagesize())
		}
	}
	return runtimeMemory()
}
