//go:build !linux && !darwin

package host

// OpenFiles returns Unknown twice.
func OpenFiles() (used, limit int64) { return Unknown, Unknown }
