package scenario

import (
	"flag"
	"log"
	"testing"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for Raft's timers, so more can run than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
