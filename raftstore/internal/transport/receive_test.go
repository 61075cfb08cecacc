package transport

import (
	"bytes"
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
)

// plainReplica has a healthy disk and a snapshot up to covered.
type plainReplica struct {
	Replica
	covered uint64
}

func (*plainReplica) Heard(string, uint64)      {}
func (*plainReplica) CaughtUp()                 {}
func (*plainReplica) Abstaining() bool          { return false }
func (*plainReplica) Stale() bool               { return false }
func (*plainReplica) Disk() (bool, bool)        { return false, false }
func (*plainReplica) AwaitRoom(context.Context) {}
func (r *plainReplica) SnapshotIndex() uint64   { return r.covered }
func (r *plainReplica) Compacted() uint64       { return r.covered }

type testFollower struct {
	*Endpoint
	t       *testing.T
	replica *plainReplica
	log     *raft.InmemStore
}

// startFollower runs Raft on a log of ten entries of term 1.
func startFollower(t *testing.T) testFollower {
	f := testFollower{t: t, replica: &plainReplica{}, log: raft.NewInmemStore()}
	ctx, cancel := context.WithCancel(t.Context())
	f.Endpoint = NewSwitch("follower", nil).Open("g", peer.Data, f.replica).NewEndpoint(ctx)
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "follower", hclog.NewNullLogger()
	r, err := raft.NewRaft(config, &raft.MockFSM{}, f.log, f.log, raft.NewInmemSnapshotStore(), f.Endpoint)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cancel()
		_ = r.Shutdown().Error()
	})
	f.Attach(r)
	f.Listen()
	go f.Run()
	f.append(appendRequest{term: 1, entries: entriesOf(1, 1, 10)})
	return f
}

func entriesOf(term, first, last uint64) (entries []*raft.Log) {
	for index := first; index <= last; index++ {
		entries = append(entries, &raft.Log{Index: index, Term: term, Data: []byte{byte(index)}})
	}
	return entries
}

func (f testFollower) send(request []byte) (reply, error) {
	f.t.Helper()
	var a reply
	done := make(chan error, 1)
	f.Receive("leader", request, func(answer []byte, err error) {
		a, err = decodeReply(answer, err)
		done <- err
	})
	select {
	case err := <-done:
		return a, err
	case <-time.After(20 * time.Second):
		f.t.Fatal("no answer")
		return reply{}, nil
	}
}

func (f testFollower) append(request appendRequest) reply {
	f.t.Helper()
	a, err := f.send(bytes.Join(request.parts(f.head(opAppend)), nil))
	if err != nil || !a.ok {
		f.t.Fatalf("append refused: %+v, %v", a, err)
	}
	return a
}

func TestShortBatchCommitsNothingOfAStaleTail(t *testing.T) {
	f := startFollower(t)
	// The new leader shares entries 1 to 5, and has committed others up to 10.
	if a := f.append(appendRequest{term: 2, previous: Position{2, 1}, commit: 10, entries: entriesOf(1, 3, 4)}); a.commit != 4 {
		t.Fatalf("committed up to %d, want 4", a.commit)
	}
	if a := f.append(appendRequest{term: 2, previous: Position{5, 1}, commit: 10}); a.commit != 5 {
		t.Fatalf("an announcement committed up to %d, want 5", a.commit)
	}
}

func TestAppendThatStartsInsideTheSnapshotIsAccepted(t *testing.T) {
	f := startFollower(t)
	f.append(appendRequest{term: 1, previous: Position{10, 1}, commit: 6})
	f.replica.covered = 6
	if err := f.log.DeleteRange(1, 6); err != nil {
		t.Fatal(err)
	}
	entries := append(entriesOf(1, 4, 6), entriesOf(2, 7, 8)...)
	if a := f.append(appendRequest{term: 2, previous: Position{3, 1}, commit: 8, entries: entries}); a.lastIndex != 8 || a.commit != 8 {
		t.Fatalf("got %+v, want the log to end and be committed at 8", a)
	}
}

func TestRequestsThatRaftWouldPanicOnAreRefused(t *testing.T) {
	f := startFollower(t)
	withEntry := func(entry raft.Log) []byte {
		request := appendRequest{term: 1, previous: Position{10, 1}, commit: 11, entries: []*raft.Log{&entry}}
		return bytes.Join(request.parts(f.head(opAppend)), nil)
	}
	for name, request := range map[string][]byte{
		"unknown type":      withEntry(raft.Log{Term: 1, Type: 99}),
		"bad configuration": withEntry(raft.Log{Term: 1, Type: raft.LogConfiguration, Data: []byte{0xc1}}),
		"cut short":         f.head(opAppend),
		"unknown operation": f.head(99),
		"newer version":     append([]byte{wireVersion + 1}, f.head(opPoll)[1:]...),
	} {
		if _, err := f.send(request); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func FuzzRequests(f *testing.F) {
	members := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}})
	request := appendRequest{term: 3, entries: append(entriesOf(1, 1, 2), &raft.Log{Term: 2, Type: raft.LogConfiguration, Data: members})}
	f.Add(bytes.Join(request.parts(nil), nil))
	f.Add(codec.AppendBytes(codec.AppendUints(nil, 9, 2, 1), members))
	f.Fuzz(func(t *testing.T, body []byte) {
		r := codec.NewReader(body)
		if s := readSnapshot(&r, false); len(s.Checksums) > len(body) {
			t.Fatal("more checksums were read than were sent")
		}
		r = codec.NewReader(body)
		if s := readSnapshot(&r, true); r.Err() == nil && !bytes.HasSuffix(body, s.Data) {
			t.Fatal("the snapshot's data is not the end of the message")
		}
		r = codec.NewReader(body)
		request := readAppend(&r)
		if r.Err() != nil {
			return
		}
		r = codec.NewReader(bytes.Join(request.parts(nil), nil))
		if again := readAppend(&r); r.Err() != nil || !reflect.DeepEqual(again, request) {
			t.Fatalf("%+v came back as %+v, %v", request, again, r.Err())
		}
	})
}
