//go:build unix

package main

import "testing"

func TestPatchesStillFitTheSource(t *testing.T) {
	patches := rigPatches("../..")
	for _, s := range sabotages() {
		patches = append(patches, s.patch)
	}
	if _, err := writeOverlay("../..", t.TempDir(), patches); err != nil {
		t.Fatal(err)
	}
}
