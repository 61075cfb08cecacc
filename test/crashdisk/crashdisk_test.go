package crashdisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/test/crashdisk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeSectors writes one sector full of each letter.
func writeSectors(f disk.File, first int64, letters string) error {
	var data []byte
	for _, letter := range []byte(letters) {
		data = append(data, bytes.Repeat([]byte{letter}, 512)...)
	}
	_, err := f.WriteAt(data, first*512)
	return err
}

// describe gives each file's name and a letter for each of its sectors.
func describe(t *testing.T, dir string) (text string) {
	names, err := os.ReadDir(dir)
	must(t, err)
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(dir, name.Name()))
		must(t, err)
		text += name.Name() + ":"
		for sector := range slices.Chunk(data, 512) {
			if bytes.Count(sector, sector[:1]) != 512 {
				t.Fatalf("a sector of %s is torn", name.Name())
			}
			text += string(max(sector[0], '0'))
		}
		text += " "
	}
	return text
}

func TestPowerLossReachesEveryLegalStateAndNoOther(t *testing.T) {
	type scene struct {
		*crashdisk.Disk
		x    disk.File // Durably holds "aa". File y holds "b".
		path func(name string) string
	}
	for name, test := range map[string]struct {
		act  func(s scene) error
		want []string
	}{
		"synced write": {
			func(s scene) error { return errors.Join(writeSectors(s.x, 1, "cc"), s.x.Sync()) },
			[]string{"x:acc y:b "},
		},
		"overwrites": {
			func(s scene) error { return errors.Join(writeSectors(s.x, 0, "cc"), writeSectors(s.x, 1, "d")) },
			[]string{"x:aa y:b ", "x:ac y:b ", "x:ad y:b ", "x:ca y:b ", "x:cc y:b ", "x:cd y:b "},
		},
		"append": {
			func(s scene) error { return writeSectors(s.x, 2, "c") },
			[]string{"x:aa y:b ", "x:aa0 y:b ", "x:aac y:b "},
		},
		"truncation": {
			func(s scene) error { return s.x.Truncate(512) },
			[]string{"x:a y:b ", "x:a0 y:b ", "x:aa y:b "},
		},
		"write during a sync": {
			func(s scene) error {
				s.Inject(func(crashdisk.Op, string) error {
					s.Inject(nil)
					return writeSectors(s.x, 0, "c")
				})
				return s.x.Sync()
			},
			[]string{"x:aa y:b ", "x:ca y:b "},
		},
		"synced file with an unsynced name": {
			func(s scene) error {
				z, err := s.Create(s.path("z"))
				must(t, err)
				return errors.Join(writeSectors(z, 0, "c"), z.Sync(), z.Close())
			},
			[]string{"x:aa y:b ", "x:aa y:b z:c "},
		},
		"removals": {
			func(s scene) error { return errors.Join(s.Remove(s.path("x")), s.Remove(s.path("y"))) },
			[]string{"", "x:aa ", "x:aa y:b ", "y:b "},
		},
		"rename over a file after a write": {
			func(s scene) error {
				return errors.Join(writeSectors(s.x, 0, "c"), s.x.Close(), s.Rename(s.path("x"), s.path("y")))
			},
			[]string{"x:aa y:b ", "x:ca y:b ", "y:aa ", "y:ca "},
		},
		"chain of renames": {
			func(s scene) error {
				return errors.Join(s.Rename(s.path("y"), s.path("z")), s.Rename(s.path("x"), s.path("y")))
			},
			[]string{"x:aa y:b ", "x:aa z:b ", "y:aa z:b "},
		},
		"synced removal": {
			func(s scene) error { return errors.Join(s.Remove(s.path("y")), s.SyncDir(s.path("."))) },
			[]string{"x:aa "},
		},
	} {
		dir, seen := t.TempDir(), map[string]bool{}
		for seed := range uint64(80) {
			s := scene{Disk: crashdisk.New(), path: func(name string) string { return filepath.Join(dir, name) }}
			must(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
			must(t, os.WriteFile(s.path("x"), bytes.Repeat([]byte("a"), 1024), 0o600))
			must(t, os.WriteFile(s.path("y"), bytes.Repeat([]byte("b"), 512), 0o600))
			var err error
			s.x, err = s.Open(s.path("x"))
			must(t, err)
			must(t, test.act(s))
			_ = s.x.Close() // The scene may have closed it.
			must(t, s.Kill().LosePower(seed))
			seen[describe(t, dir)] = true
		}
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, test.want) {
			t.Errorf("%s: reached %q, want %q", name, got, test.want)
		}
	}
}

func TestPowerLossFencesHandlesWaitsForGuardsAndReleasesLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, d := t.TempDir(), crashdisk.New()
		_, err := d.Lock(dir)
		must(t, err)
		f, err := d.Create(filepath.Join(dir, "file"))
		must(t, err)
		d.LosePowerAfter(2, 1)
		guarded := d.Guard(func() error {
			_ = f.Sync() // The power goes here.
			synctest.Wait()
			if _, err := (disk.OS{}).Lock(dir); !errors.Is(err, disk.ErrLocked) {
				t.Errorf("the lock went while a guard was running: %v", err)
			}
			return nil
		})
		<-d.Lost()
		for i, err := range []error{guarded, writeSectors(f, 0, "a"), d.Mkdir(dir), d.Guard(nil)} {
			if !errors.Is(err, crashdisk.ErrPowerLost) {
				t.Errorf("call %d: %v", i, err)
			}
		}
		lock, err := crashdisk.New().Lock(dir)
		must(t, err)
		must(t, errors.Join(lock.Close(), f.Close()))
	})
}

func TestFullDiskTakesWhatFitsAndRemovalMakesRoom(t *testing.T) {
	dir, d := t.TempDir(), crashdisk.New()
	d.SetFreeSpace(1024)
	f, err := d.Create(filepath.Join(dir, "x"))
	must(t, err)
	must(t, f.Preallocate(512))
	if !disk.IsFull(writeSectors(f, 0, "aaa")) || !disk.IsFull(f.Preallocate(2048)) {
		t.Error("the disk did not fill up")
	}
	must(t, errors.Join(writeSectors(f, 0, "b"), f.Close()))
	if got := describe(t, dir); got != "x:ba " {
		t.Errorf("the disk holds %q", got)
	}
	must(t, d.Remove(filepath.Join(dir, "x")))
	if free, err := d.FreeSpace(dir); err != nil || free != 1024 {
		t.Errorf("%d bytes free (%v)", free, err)
	}
}

func TestInjectedFailureStopsTheCall(t *testing.T) {
	dir, d := t.TempDir(), crashdisk.New()
	d.Inject(func(op crashdisk.Op, path string) error {
		return fmt.Errorf("%s of %s: %w", op, filepath.Base(path), syscall.EIO)
	})
	if _, err := d.Create(filepath.Join(dir, "x")); !errors.Is(err, syscall.EIO) || describe(t, dir) != "" {
		t.Errorf("got %v and files %q", err, describe(t, dir))
	}
}

func TestStallHoldsCallsUntilResumeOrPowerLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, d := t.TempDir(), crashdisk.New()
		for _, want := range []error{nil, crashdisk.ErrPowerLost} {
			resume, done := d.Stall(), make(chan error, 1)
			go func() { done <- d.SyncDir(dir) }()
			if synctest.Wait(); len(done) > 0 {
				t.Fatal("a call passed a stalled disk")
			}
			if want == nil {
				resume()
			} else {
				must(t, d.LosePower(1))
			}
			if err := <-done; !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})
}
