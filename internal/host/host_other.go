//go:build !linux && !darwin

package host

// TotalMemory returns Unknown, so only an absolute memory watermark acts.
func TotalMemory() int64 { return Unknown }

// ResidentMemory returns the memory that the process uses, in bytes.
func ResidentMemory() int64 { return runtimeMemory() }

// OpenFiles returns Unknown twice.
func OpenFiles() (used, limit int64) { return Unknown, Unknown }
