package transport

import (
	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

// Every request is
//
//	| version | operation u8 | group | body |
//
// in the varints and length-prefixed bytes of package codec. The sender's name
// comes from the connection. Each body is drawn at its type below.
const wireVersion = 1

type operation uint8

const (
	opHeartbeat operation = iota + 1
	opAppend
	opVote
	opPreVote
	opTimeoutNow // The body is the sender's term.
	opPoll       // No body.
	opInstallWhole
	opAsk    // The body and the answer belong to the state machine.
	opVerify // The body is the term that the receiver claims to lead.
	// Only a node that supports feature level 2 is sent these.
	opInstall
	opPiece // The body is the snapshot's index and the piece's number, and the answer is the piece.
)

// Position names a log entry.
type Position struct{ Index, Term uint64 }

// After reports whether a log that ends at p is more up to date than one that ends at q.
func (p Position) After(q Position) bool {
	return p.Term > q.Term || p.Term == q.Term && p.Index > q.Index
}

func (p Position) append(b []byte) []byte { return codec.AppendUints(b, p.Index, p.Term) }

func readPosition(r *codec.Reader) Position { return Position{Index: r.Uint(), Term: r.Uint()} }

// heartbeat is | term | floor |. It never carries a commit index: it proves
// nothing about the follower's log.
type heartbeat struct {
	term  uint64
	floor uint64 // Some member still needs the entries after this one.
}

// appendRequest is
//
//	| term | previous index, term | commit | leader's last index | count |
//	| count x (term, type u8, data length) | the entries' data |
type appendRequest struct {
	term               uint64
	previous           Position
	commit, leaderLast uint64
	entries            []*raft.Log
}

func (a *appendRequest) last() Position {
	if n := len(a.entries); n > 0 {
		return Position{a.entries[n-1].Index, a.entries[n-1].Term}
	}
	return a.previous
}

// parts encodes the request after head, without copying the entries' data.
func (a *appendRequest) parts(head []byte) [][]byte {
	head = codec.AppendUints(head, a.term, a.previous.Index, a.previous.Term, a.commit, a.leaderLast, uint64(len(a.entries)))
	parts := make([][]byte, 1, 1+len(a.entries))
	for _, entry := range a.entries {
		head = codec.AppendUint(append(codec.AppendUint(head, entry.Term), byte(entry.Type)), uint64(len(entry.Data)))
		parts = append(parts, entry.Data)
	}
	parts[0] = head
	return parts
}

func readAppend(r *codec.Reader) appendRequest {
	a := appendRequest{term: r.Uint(), previous: readPosition(r), commit: r.Uint(), leaderLast: r.Uint()}
	count := r.Count()
	if count > MaxBatchEntries+1 || a.previous.Index+uint64(count) < a.previous.Index {
		r.Fail(codec.ErrMalformed)
		return a
	}
	entries, sizes := make([]raft.Log, count), make([]uint64, count)
	for i := range entries {
		entries[i] = raft.Log{Index: a.previous.Index + 1 + uint64(i), Term: r.Uint(), Type: raft.LogType(r.Byte())}
		sizes[i] = r.Uint()
	}
	a.entries = make([]*raft.Log, count)
	for i := range entries {
		entry := &entries[i]
		entry.Data, a.entries[i] = r.Take(sizes[i]), entry
		if !workaround.Acceptable(entry) {
			r.Fail(codec.ErrMalformed)
		}
	}
	return a
}

// Attendance is what a candidate says of the poll before its campaign.
type Attendance uint8

const (
	// AttendanceUnknown is that of the first release, which does not send it.
	AttendanceUnknown Attendance = iota
	// AttendancePartial promises nothing.
	AttendancePartial
	// AttendanceFull means that every member has answered, and none has a better log.
	AttendanceFull
)

// Candidacy is a request for a vote or a pre-vote.
type Candidacy struct {
	Last       Position
	Forced     bool // The voter is to disregard that it has a leader.
	Attendance Attendance
}

// voteRequest is | term | last index, term | forced u8 | attendance u8 |, for votes and pre-votes.
type voteRequest struct {
	term uint64
	Candidacy
}

func (v voteRequest) append(b []byte) []byte {
	return append(codec.AppendBool(v.Last.append(codec.AppendUint(b, v.term)), v.Forced), byte(v.Attendance))
}

func readVote(r *codec.Reader) voteRequest {
	v := voteRequest{r.Uint(), Candidacy{Last: readPosition(r), Forced: r.Bool()}}
	if r.Len() > 0 {
		v.Attendance = Attendance(r.Byte())
	}
	return v
}

// reply answers heartbeats, appends, votes and installs:
//
//	| term | last index | commit | ok u8 | abstaining u8 | slow u8 |
type reply struct {
	term, lastIndex, commit uint64
	ok, abstaining, slow    bool
}

func (a reply) encode() []byte {
	b := codec.AppendUints(make([]byte, 0, 24), a.term, a.lastIndex, a.commit)
	return codec.AppendBool(codec.AppendBool(codec.AppendBool(b, a.ok), a.abstaining), a.slow)
}

func decodeReply(b []byte, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	r := codec.NewReader(b)
	a := reply{term: r.Uint(), lastIndex: r.Uint(), commit: r.Uint(), ok: r.Bool(), abstaining: r.Bool(), slow: r.Bool()}
	return a, r.Err()
}

// Opinion is a voter's answer to a poll on whether an election is due:
//
//	| last index, term | leaderless u8 | willing u8 | preferred u8 | abstaining u8 | stale u8 |
//
// The first release neither sends nor reads the last.
type Opinion struct {
	Last Position
	// Leaderless means that it knows of no living leader and could vote now.
	Leaderless bool
	// Willing means that it would campaign itself.
	Willing               bool
	Preferred, Abstaining bool
	// Stale is an abstainer that votes in a full election.
	Stale bool
}

func (o Opinion) encode() []byte {
	b := o.Last.append(nil)
	for _, flag := range []bool{o.Leaderless, o.Willing, o.Preferred, o.Abstaining, o.Stale} {
		b = codec.AppendBool(b, flag)
	}
	return b
}

func readOpinion(r *codec.Reader) Opinion {
	return Opinion{Last: readPosition(r), Leaderless: r.Bool(), Willing: r.Bool(), Preferred: r.Bool(), Abstaining: r.Bool(), Stale: r.Len() > 0 && r.Bool()}
}

// Snapshot is the body of an install, after which the follower asks for the state's pieces:
//
//	| last index, term | configuration's index | configuration | size | count | count x checksum |
//
// The first release sends and reads the whole state instead:
//
//	| last index, term | configuration's index | configuration | data |
type Snapshot struct {
	Last               Position
	ConfigurationIndex uint64
	Configuration      raft.Configuration
	Size               int64
	Checksums          []uint32 // Empty if there is Data.
	Data               []byte
}

func appendSnapshotHead(b []byte, req *raft.InstallSnapshotRequest) []byte {
	return codec.AppendBytes(codec.AppendUints(b, req.LastLogIndex, req.LastLogTerm, req.ConfigurationIndex), req.Configuration)
}

func appendPieces(b []byte, size int64, checksums []uint32) []byte {
	b = codec.AppendUints(b, uint64(size), uint64(len(checksums)))
	for _, sum := range checksums {
		b = codec.AppendUint(b, uint64(sum))
	}
	return b
}

func readSnapshot(r *codec.Reader, whole bool) Snapshot {
	s := Snapshot{Last: readPosition(r), ConfigurationIndex: r.Uint()}
	var ok bool
	if s.Configuration, ok = workaround.DecodeConfiguration(r.Bytes()); !ok {
		r.Fail(codec.ErrMalformed)
	}
	if whole {
		s.Data = r.Rest()
		s.Size = int64(len(s.Data))
		return s
	}
	s.Size = int64(r.Uint())
	for range r.Count() {
		s.Checksums = append(s.Checksums, uint32(r.Uint()))
	}
	return s
}
