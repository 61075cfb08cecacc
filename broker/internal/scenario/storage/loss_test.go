package storage_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// mostInABlock is how many of stored's messages two neighbouring blocks hold.
const mostInABlock = 32

func frequentCheckpoints(s *settings.Settings) { s.Storage.CheckpointBytes = 64 << 10 }

// stored publishes messages, and lets an idle checkpoint move them out of the log.
func stored(b *bt.Node, queue string) []string {
	bodies := orders(150, 4<<10)
	b.PublishConfirmed(queue, bodies...)
	b.PublishConfirmed("padding", strings.Repeat("-", 128<<10))
	time.Sleep(4 * time.Second) // Simulated.
	return bodies
}

// harm changes the lane file of a stopped node that holds text, and returns its path.
func harm(t *testing.T, b *bt.Node, text string, change func(data []byte, at int) []byte) string {
	t.Helper()
	for path, content := range contents(t, b, "queues") {
		if at := strings.Index(content, text); at >= 0 && filepath.Ext(path) == ".lane" {
			if b.Disk = crashdisk.New(); change == nil {
				bt.Must(t, os.Remove(path))
			} else {
				bt.Must(t, os.WriteFile(path, change([]byte(content), at), 0o600))
			}
			return path
		}
	}
	t.Fatalf("no lane file of %s holds %q", b.Name, text)
	return ""
}

func twoBytes(data []byte, at int) []byte {
	data[at+20]++
	data[at+21]++
	return data
}

// drain gets and acks all that a queue has.
func drain(t *testing.T, b *bt.Node, queue string) (got []amqp.Delivery) {
	t.Helper()
	for ch := b.Channel(); ; {
		d, found, err := ch.Get(queue, false)
		bt.Must(t, err)
		if !found {
			return got
		}
		bt.Must(t, d.Ack(false))
		got = append(got, d)
	}
}

// consume gets and acks so many messages.
func consume(t *testing.T, b *bt.Node, queue string, count int) {
	ch := b.Channel()
	for range count {
		d, _, err := ch.Get(queue, false)
		bt.Must(t, err)
		bt.Must(t, d.Ack(false))
	}
	bt.Must(t, ch.Close())
}

// wantGap wants the bodies in order, but for one stretch that includes the damaged one, and returns its length.
func wantGap(t *testing.T, got []amqp.Delivery, bodies []string, damaged, most int) int {
	t.Helper()
	lost, first := len(bodies)-len(got), 0
	for first < len(got) && string(got[first].Body) == bodies[first] {
		first++
	}
	if lost < 1 || lost > most || damaged < first || damaged >= first+lost {
		t.Fatalf("%d messages from %d on are missing, want at most %d around %d", lost, first, most, damaged)
	}
	for i, d := range got[first:] {
		if string(d.Body) != bodies[first+lost+i] {
			t.Fatalf("got %.12q in the place of message %d", d.Body, first+lost+i)
		}
	}
	return lost
}

func wantLosses(t *testing.T, b *bt.Node, want map[string]int) {
	t.Helper()
	got := map[string]int{}
	for _, loss := range b.Admin().DamageStatus(t.Context()).Losses {
		got[loss.Name] = int(loss.Messages)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("the losses are %v, want %v", got, want)
	}
}

func inEachKind(t *testing.T, test func(*testing.T, *bt.Node, bt.Arg)) {
	t.Parallel()
	for _, kind := range []string{"quorum", "classic"} {
		t.Run(kind, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				b, arg := bt.Start(t, frequentCheckpoints), bt.Argument("x-queue-type", kind)
				b.Declare("padding", arg)
				test(t, b, arg)
			})
		})
	}
}

func TestDamagedBlockCostsOnlyItsMessagesAndIsReportedUntilAcknowledged(t *testing.T) {
	inEachKind(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("orders", kind)
		bodies := stored(b, "orders")
		b.Stop()
		path := harm(t, b, "order-00070", twoBytes)
		b.Restart()

		got := drain(t, b, "orders")
		lost := wantGap(t, got, bodies, 70, mostInABlock)
		if slices.ContainsFunc(got, func(d amqp.Delivery) bool { return d.Redelivered }) {
			t.Error("a message that was never delivered is flagged")
		}
		if log := b.Log(); !strings.Contains(log, path) || !strings.Contains(log, fmt.Sprintf("queue=orders count=%d", lost)) {
			t.Errorf("the log does not name the file, the queue and the count:\n%s", log)
		}
		aside := contents(t, b, "queues/damaged")
		for _, content := range aside {
			if !strings.Contains(content, "order-00070") {
				t.Error("other bytes than the damaged ones were set aside")
			}
		}
		if len(aside) != 1 {
			t.Errorf("%d files were set aside", len(aside))
		}

		time.Sleep(time.Second) // Simulated.
		b.LosePower()
		b.Restart()
		b.WantEmpty("orders")
		b.WantDepth("padding", 1)
		wantLosses(t, b, map[string]int{"orders": lost})
		bt.Must(t, b.Admin().AcknowledgeLosses(t.Context(), admin.Actor{}))
		b.Stop()
		b.Restart()
		b.WantEmpty("orders")
		wantLosses(t, b, nil)
	})
}

func TestShortMissingAndUnreadableFilesCostOnlyWhatTheyHeld(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*testing.T, *bt.Node){
		"short": func(t *testing.T, b *bt.Node) {
			harm(t, b, "order-00149", func(data []byte, at int) []byte { return data[:at] })
		},
		"missing": func(t *testing.T, b *bt.Node) { harm(t, b, "order-00149", nil) },
		"unreadable": func(t *testing.T, b *bt.Node) {
			bad := harm(t, b, "order-00149", func(data []byte, _ int) []byte { return data })
			b.Disk.Inject(func(op crashdisk.Op, path string) error {
				if op == crashdisk.OpRead && path == bad {
					return syscall.EIO
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				b := bt.Start(t, frequentCheckpoints)
				b.Declare("padding", bt.Classic())
				b.Declare("orders")
				bodies := stored(b, "orders")
				b.PublishConfirmed("orders", "late")
				b.Stop()
				spoil(t, b)
				b.Restart()
				got := drain(t, b, "orders")
				wantLosses(t, b, map[string]int{"orders": wantGap(t, got, append(bodies, "late"), 149, len(bodies))})
				if string(got[len(got)-1].Body) != "late" {
					t.Error("the message after the damage is missing")
				}
			})
		})
	}
}

// Without the lost messages, the acks in the log would fall on later ones.
func TestReplayThatMeetsDamageLosesNoSoundMessage(t *testing.T) {
	inEachKind(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("orders", kind, bt.MaxLength(150), bt.Argument("x-overflow", "reject-publish"))
		bodies := stored(b, "orders")
		consume(t, b, "orders", 40)
		later := bt.Numbered("later", 40)
		b.PublishConfirmed("orders", later...)
		b.Kill()
		harm(t, b, "order-00020", twoBytes)
		b.Restart()
		bt.Eventually(t, "the loss is known", func() bool { return len(b.Admin().DamageStatus(t.Context()).Losses) > 0 })
		b.Kill() // The next replay must not trust the log either, whatever it can read.
		b.Restart()

		got, owed := drain(t, b, "orders"), slices.Concat(bodies[40:], later)
		if len(got) < len(owed) {
			t.Fatalf("%d messages are left of %d that were never delivered", len(got), len(owed))
		}
		for i, d := range got {
			if at := i - (len(got) - len(owed)); at >= 0 && string(d.Body) != owed[at] {
				t.Fatalf("got %.12q, want %.12q", d.Body, owed[at])
			} else if at < 0 && (!d.Redelivered || !slices.Contains(bodies, string(d.Body))) {
				t.Fatalf("%.12q came again, damaged or without the flag", d.Body)
			}
		}
	})
}

func TestStreamReaderSkipsADamagedBlock(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		b := bt.Start(t, frequentCheckpoints)
		b.Declare("padding")
		b.Declare("events", bt.Stream())
		bodies := stored(b, "events")
		b.Stop()
		harm(t, b, "order-00070", twoBytes)
		b.Restart()
		wantLosses(t, b, map[string]int{"events": wantGap(t, readStream(t, b, bodies), bodies, 70, mostInABlock)})
	})
}

func readStream(t *testing.T, b *bt.Node, bodies []string) (got []amqp.Delivery) {
	ch := b.Channel()
	bt.Must(t, ch.Qos(len(bodies), 0, false))
	deliveries, err := ch.Consume("events", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	bt.Must(t, err)
	for len(got) == 0 || !bytes.Equal(got[len(got)-1].Body, []byte(bodies[len(bodies)-1])) {
		got = append(got, bt.Receive(t, deliveries))
	}
	return got
}

func TestLossIsReportedAfterACrashBeforeItsCheckpoint(t *testing.T) {
	inEachKind(t, func(t *testing.T, b *bt.Node, kind bt.Arg) {
		b.Declare("orders", kind)
		stored(b, "orders")
		b.Stop()
		harm(t, b, "order-00020", twoBytes)
		b.Restart()
		b.Disk.Inject(func(op crashdisk.Op, path string) error {
			if op == crashdisk.OpCreate && strings.Contains(path, ".manifest") {
				return syscall.ENOSPC
			}
			return nil
		})
		consume(t, b, "orders", 30)
		before := b.Admin().DamageStatus(t.Context()).Losses
		b.Kill()
		b.Disk = crashdisk.New()
		b.Restart()
		time.Sleep(3 * time.Second) // Simulated.
		wantLosses(t, b, map[string]int{"orders": int(before[0].Messages)})
	})
}
