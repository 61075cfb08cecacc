// Package formats_test opens a data directory of each released format version.
//
// The directories in testdata/formats never change. A release that changes a format
// adds its own, which this writes:
//
//	go test ./broker/internal/scenario/formats -keep $PWD/testdata/formats/N
package formats_test

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
)

var keep = flag.String("keep", "", "copy the freshly written data directory here")

const releasedDirectories = "../../../../testdata/formats"

// Everything is stored twice: once before a checkpoint, and once only in the logs.
const (
	saved  = "saved."
	logged = "logged."
)

func withStreamProtocol(s *settings.Settings) { s.Stream.Plain = []string{"127.0.0.1:0"} }

func TestEachReleasedDirectoryOpensWhole(t *testing.T) {
	versions, err := os.ReadDir(releasedDirectories)
	if bt.Must(t, err); len(versions) == 0 {
		t.Fatal("there is no released directory")
	}
	for _, version := range versions {
		number, err := strconv.Atoi(version.Name())
		bt.Must(t, err)
		t.Run(version.Name(), func(t *testing.T) { openAndCheck(t, filepath.Join(releasedDirectories, version.Name()), number) })
	}
}

func TestDirectoryOfThisVersionOpensWhole(t *testing.T) {
	dir := write(t)
	openAndCheck(t, dir, int(feature.Newest))
	if *keep != "" && !t.Failed() {
		bt.Must(t, os.CopyFS(*keep, os.DirFS(dir)))
	}
}

func openAndCheck(t *testing.T, dir string, version int) {
	b := bt.New(t, withStreamProtocol)
	bt.Must(t, os.CopyFS(b.DataDir, os.DirFS(dir)))
	b.Restart()
	check(t, b, version)
}
