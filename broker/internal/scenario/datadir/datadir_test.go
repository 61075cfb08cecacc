// Package datadir_test checks what a node does with the directory that it is given.
package datadir_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.etcd.io/bbolt"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestConfirmedMessagesSurviveEveryWayOfStopping(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare("quorum")
	b.Declare("classic", brokertest.Classic())
	for _, stop := range []func(){b.LosePower, b.Kill, b.Stop} {
		b.PublishConfirmed("quorum", "q1", "q2")
		b.PublishConfirmed("classic", "c1", "c2")
		stop()
		b.Restart()
		b.WantMessages("quorum", "q1", "q2")
		b.WantMessages("classic", "c1", "c2")
	}
}

func TestSecondProcessIsRefusedAndTheFirstGoesOn(t *testing.T) {
	config := broker.Config{DataDir: t.TempDir()}
	first, err := broker.Start(config)
	brokertest.Must(t, err)
	_, err = broker.Start(config)
	wantMention(t, err, config.DataDir, "in use")

	conn, err := amqp.Dial(first.URL())
	brokertest.Must(t, err)
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	brokertest.Must(t, first.Close())
	brokertest.WantCode(t, brokertest.Receive(t, closed), 320)

	second, err := broker.Start(config)
	brokertest.Must(t, err)
	brokertest.Must(t, second.Close())
}

func TestEmbeddedBrokerTakesItsOwnCredentialsAndCleansUp(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	b, err := broker.Start(broker.Config{User: "app", Password: "p@ss/word"})
	brokertest.Must(t, err)
	conn, err := amqp.Dial(b.URL())
	brokertest.Must(t, err)
	brokertest.Must(t, errors.Join(conn.Close(), b.Close(), b.Close()))
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("Close left %v behind", left)
	}
}

func TestUnusableDirectoryIsRefusedByNameAndLeftAsItWas(t *testing.T) {
	overwrite := func(content []byte) func(string) error {
		return func(path string) error { return os.WriteFile(path, content, 0o600) }
	}
	for name, c := range map[string]struct {
		file, says string
		spoil      func(path string) error
	}{
		"newer format":     {"node.db", "upgrade Warren", writeNewerFormat},
		"empty identity":   {"node.db", "damaged", overwrite(nil)},
		"garbled identity": {"node.db", "damaged", overwrite(bytes.Repeat([]byte("garbage "), 4096))},
		"changed identity": {"node.db", "checksum", replace(`"disk":"`, `"dusk":"`)},
		"cut identity":     {"node.db", "damaged", func(path string) error { return os.Truncate(path, 8192) }},
		"first meta page":  {"node.db", "meta page", flipByte(40)},
		"second meta page": {"node.db", "meta page", flipByte(os.Getpagesize() + 40)},
		"missing identity": {"node.db", "missing", os.Remove},
		"missing topology": {"raft/topology", "missing", os.RemoveAll},
		"missing classic":  {"queues/classic", "missing", os.RemoveAll},
		"missing shard":    {"raft/shard-1", "missing", os.RemoveAll},
	} {
		t.Run(name, func(t *testing.T) {
			b := brokertest.Start(t)
			b.Declare("orders")
			b.PublishConfirmed("orders", "order-17")
			b.Stop()
			path := filepath.Join(b.DataDir, c.file)
			brokertest.Must(t, c.spoil(path))
			before := contents(t, b.DataDir)

			for range 2 { // A first refusal must not clear the way for a second try.
				b.Disk = crashdisk.New()
				wantMention(t, b.TryStart(), path, c.says)
			}
			if c.file == "node.db" && !maps.Equal(before, contents(t, b.DataDir)) {
				t.Error("the refusal changed the directory")
			}
		})
	}
}

func flipByte(offset int) func(path string) error {
	return func(path string) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		data[offset] ^= 1
		return os.WriteFile(path, data, 0o600)
	}
}

func TestFailedSyncStopsTheNodeAndConfirmsNothing(t *testing.T) {
	for _, kind := range []string{"quorum", "classic"} {
		t.Run(kind, func(t *testing.T) {
			b := brokertest.Start(t)
			b.Declare("orders", brokertest.Argument("x-queue-type", kind))
			b.PublishConfirmed("orders", "order-17")

			b.Disk.Inject(func(op crashdisk.Op, _ string) error {
				if op == crashdisk.OpSync {
					return errors.New("input/output error")
				}
				return nil
			})
			if b.Publish("", "orders", amqp.Publishing{DeliveryMode: amqp.Persistent}) {
				t.Error("a message that could not be synced was confirmed")
			}
			wantMention(t, brokertest.Receive(t, b.Broker.Failed()), b.DataDir, "input/output error")

			b.LosePower()
			b.Restart()
			if got := b.Get("orders"); string(got.Body) != "order-17" {
				t.Errorf("got %q after the restart", got.Body)
			}
		})
	}
}

func wantMention(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got %v, want an error that mentions %q", err, word)
		}
	}
}

func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	brokertest.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}

func replace(old, with string) func(string) error {
	return func(path string) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, bytes.ReplaceAll(data, []byte(old), []byte(with)), 0o600)
	}
}

func writeNewerFormat(path string) error {
	db, err := bbolt.Open(path, 0o600, nil)
	if err != nil {
		return err
	}
	rest := []byte{99, '{', '}'}
	record := append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(rest)), rest...)
	err = db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("identity")).Put([]byte("identity"), record) })
	return errors.Join(err, db.Close())
}
