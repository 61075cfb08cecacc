package workaround_test

import (
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

var errAway = errors.New("away")

// bare is the library as member "a" of voters a, b and c and non-voter "learner". The test plays
// the others. Its hooks are set before start.
type bare struct {
	*raft.Raft
	t         *testing.T
	log       *logStore
	stable    raft.StableStore
	snapshots raft.SnapshotStore
	rpcs      chan raft.RPC
	electable bool
	// onAppend can fail an append or a heartbeat. Otherwise the follower accepts it.
	onAppend  func(to raft.ServerID, req *raft.AppendEntriesRequest) error
	onInstall func(req *raft.InstallSnapshotRequest, data io.Reader)

	mu      sync.Mutex
	applied []raft.Log
	asked   []raft.RequestVoteRequest
}

type logStore struct {
	*raft.InmemStore
	onGet   func(entry *raft.Log) error
	onStore func(entries []*raft.Log)
}

func (*logStore) IsMonotonic() bool { return true }

func (s *logStore) GetLog(index uint64, entry *raft.Log) error {
	err := s.InmemStore.GetLog(index, entry)
	if err == nil && s.onGet != nil {
		err = s.onGet(entry)
	}
	return err
}

func (s *logStore) StoreLogs(entries []*raft.Log) error {
	if s.onStore != nil {
		s.onStore(entries)
	}
	return s.InmemStore.StoreLogs(entries)
}

func members() raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{
		{ID: "a", Address: "a"}, {ID: "b", Address: "b"}, {ID: "c", Address: "c"},
		{ID: "learner", Address: "learner", Suffrage: raft.Nonvoter},
	}}
}

func entries(term, first, last uint64) (list []*raft.Log) {
	for index := first; index <= last; index++ {
		list = append(list, &raft.Log{Index: index, Term: term, Data: []byte{byte(term)}})
	}
	return list
}

// withLibrary runs a test in a bubble, on a log of the members and entries 2 to 10, all of term 1.
func withLibrary(t *testing.T, test func(b *bare)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bare{
			t: t, log: &logStore{InmemStore: raft.NewInmemStore()}, stable: raft.NewInmemStore(),
			snapshots: raft.NewInmemSnapshotStore(), rpcs: make(chan raft.RPC),
		}
		b.must(b.stable.SetUint64([]byte("CurrentTerm"), 1))
		b.must(b.log.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members())}))
		b.must(b.log.StoreLogs(entries(1, 2, 10)))
		test(b)
	})
}

// compact replaces the entries up to index with a snapshot.
func (b *bare) compact(index uint64) {
	sink, err := b.snapshots.Create(raft.SnapshotVersionMax, index, 1, members(), 1, network{bare: b})
	b.must(err)
	_, err = sink.Write([]byte("state"))
	b.must(errors.Join(err, sink.Close(), b.log.DeleteRange(1, index)))
}

func (b *bare) start() {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger, config.LeaderLeaseTimeout, config.CommitTimeout = "a", hclog.NewNullLogger(), time.Second, 500*time.Millisecond
	config.BatchApplyCh, config.NoSnapshotRestoreOnStart = true, true
	var err error
	b.Raft, err = raft.NewRaft(config, machine{b}, b.log, b.stable, b.snapshots, network{bare: b})
	b.must(err)
	b.t.Cleanup(func() { b.must(b.Shutdown().Error()) })
}

// lead starts it as the leader of term 2.
func (b *bare) lead() {
	b.electable = true
	b.start()
	b.deliver(&raft.TimeoutNowRequest{RPCHeader: workaround.Header("a")})
	b.rely(b.State() == raft.Leader, "a follower campaigns at once after a TimeoutNow")
}

// deliver returns once Raft has done all that follows from the request without time passing.
func (b *bare) deliver(request any) any {
	done, rpc := make(chan raft.RPCResponse, 1), raft.RPC{Command: request}
	rpc.RespChan, rpc.Reader = done, io.MultiReader()
	b.rpcs <- rpc
	synctest.Wait()
	return (<-done).Response
}

func (b *bare) accepts(req *raft.AppendEntriesRequest) bool {
	return b.deliver(req).(*raft.AppendEntriesResponse).Success
}

func appendAfter(index, term uint64, list []*raft.Log) *raft.AppendEntriesRequest {
	return &raft.AppendEntriesRequest{RPCHeader: workaround.Header("b"), Term: 2, PrevLogEntry: index, PrevLogTerm: term, Entries: list}
}

func (b *bare) appliedEntries() []raft.Log {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.applied)
}

func (b *bare) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// rely checks a behaviour without which a workaround is wrong.
func (b *bare) rely(holds bool, what string) {
	b.t.Helper()
	if !holds {
		b.t.Fatalf("raftstore relies on this, and it is not so: %s", what)
	}
}

// still checks the behaviour that is the reason for a workaround.
func (b *bare) still(holds bool, what string) {
	b.t.Helper()
	if !holds {
		b.t.Fatalf("a workaround may be needless, since this is no longer so: %s", what)
	}
}

func panics(work func()) (did bool) {
	defer func() { did = recover() != nil }()
	work()
	return false
}

type machine struct{ *bare }

func (m machine) Apply(entry *raft.Log) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applied = append(m.applied, *entry)
	return nil
}

func (machine) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (machine) Restore(io.ReadCloser) error         { return nil }

type network struct{ bare *bare }

func (n network) Consumer() <-chan raft.RPC                              { return n.bare.rpcs }
func (network) LocalAddr() raft.ServerAddress                            { return "a" }
func (network) EncodePeer(_ raft.ServerID, to raft.ServerAddress) []byte { return []byte(to) }
func (network) DecodePeer(b []byte) raft.ServerAddress                   { return raft.ServerAddress(b) }
func (network) SetHeartbeatHandler(func(raft.RPC))                       {}

func (network) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (n network) AppendEntries(to raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	*resp = raft.AppendEntriesResponse{Term: req.Term, Success: true}
	if n.bare.onAppend == nil {
		return nil
	}
	err := n.bare.onAppend(to, req)
	if errors.Is(err, raft.ErrLogNotFound) { // The follower's log is empty.
		resp.Success, resp.NoRetryBackoff, err = false, true, nil
	}
	return err
}

func (n network) RequestVote(_ raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	n.bare.mu.Lock()
	defer n.bare.mu.Unlock()
	n.bare.asked = append(n.bare.asked, *req)
	resp.Term, resp.Granted = req.Term, n.bare.electable
	return nil
}

func (network) RequestPreVote(raft.ServerID, raft.ServerAddress, *raft.RequestPreVoteRequest, *raft.RequestPreVoteResponse) error {
	return errAway
}

func (n network) InstallSnapshot(_ raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	n.bare.onInstall(req, data)
	resp.Term, resp.Success = req.Term, true
	return nil
}

func (network) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return nil
}
