// Package lists holds the few functions on slices that the standard library lacks.
package lists

import "slices"

// Find returns the first item that matches.
func Find[T any](list []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i], true
	}
	return item, false
}

// Count returns how many items match.
func Count[T any](list []T, match func(T) bool) (count int) {
	for _, item := range list {
		if match(item) {
			count++
		}
	}
	return count
}

// Filter returns a new slice of the items that match.
func Filter[T any](list []T, match func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !match(item) })
}
