//go:build !linux || race

package socket

// writeParts leaves all to package net, which gathers the parts as well.
func writeParts(uintptr, [][]byte) (written int) { return 0 }
