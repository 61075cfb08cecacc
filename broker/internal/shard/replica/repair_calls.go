package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
)

// The members of a shard call each other about damage, from feature.Safekeeping on.
//
//	version | kind | shard | payload
const (
	repairService = peer.ServiceUser + 8
	repairVersion = 1

	// answerTimeout is how long a member has to answer. Silence never counts as lacking a record.
	answerTimeout = 10 * time.Second
)

// The kinds of call. The numbers are on the wire: only add to them.
const (
	callRecords   = iota + 1 // A store's request, or nothing. The answer is a memberAnswer.
	callFence                // An entry's index and a verdict's number.
	callOpenCopy             // The index that the copy must have reached.
	callReadCopy             // The answer is the snapshot's next bytes, or none at its end.
	callFetchCopy            // A request of the store's Fetch.
	callCloseCopy
)

// memberAnswer is where a member stands, and what it has of some records.
type memberAnswer struct {
	name string

	applied uint64
	// stalled says that it cannot finish its next entry, and decides that it could take a verdict there.
	stalled, decides bool
	// stuck says that it will get no further by itself for now.
	stuck   bool
	leads   bool
	term    uint64
	verdict uint64

	supply []byte
	behind bool // It has yet to be given some of the records.
}

func (a *memberAnswer) code(c *codec.Coder) {
	codec.Uints(c, &a.applied, &a.term, &a.verdict)
	c.Bools(&a.stalled, &a.decides, &a.stuck, &a.leads, &a.behind)
	c.Bytes(&a.supply)
}

// otherHolders names the other members that have files. It reports false if this one does not count.
func (r *Replica) otherHolders() (others []string, member bool) {
	mesh, self := r.set.transport.Mesh()
	if mesh == nil || r.id.Classic() {
		return nil, true
	}
	all := r.set.options.Holders(r.id)
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name == self }), slices.Contains(all, self)
}

func (r *Replica) call(ctx context.Context, member string, timeout time.Duration, kind uint64, payload []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	mesh, _ := r.set.transport.Mesh()
	return mesh.Call(ctx, member, peer.Bulk, repairService, codec.AppendUints(nil, repairVersion, kind, uint64(r.id)), payload)
}

// poll is the answers of the other members to one request.
type poll struct {
	answers []memberAnswer
	supply  []byte // If set, some members may not have been waited for.
	missing error  // Why not all have answered.
}

func (r *Replica) poll(request []byte) (p poll) {
	others, member := r.otherHolders()
	if !member {
		p.missing = errors.New("this node is no longer a member")
	}
	type result struct {
		memberAnswer
		err error
	}
	results := make(chan result, len(others))
	ctx, cancel := context.WithCancel(r.open)
	defer cancel()
	for _, name := range others {
		go func() {
			data, err := r.call(ctx, name, answerTimeout, callRecords, request)
			a, c := memberAnswer{name: name}, codec.Decoder(data)
			if err == nil {
				a.code(c)
				err = c.In.Err()
			}
			results <- result{a, err}
		}()
	}
	for range others {
		switch got := <-results; {
		case got.err != nil:
			p.missing = errors.Join(p.missing, fmt.Errorf("%s has not answered: %w", got.name, got.err))
		case len(got.supply) > 0:
			return poll{supply: got.supply}
		default:
			p.answers = append(p.answers, got.memberAnswer)
		}
	}
	return p
}

// mayYetHave returns why the records cannot be given up, if a member may have them or get
// them from the entries up to index.
func (p *poll) mayYetHave(index uint64) error {
	for _, a := range p.answers {
		if a.behind && a.applied < index && !a.stuck {
			return fmt.Errorf("%s has yet to catch up", a.name)
		}
	}
	return p.missing
}

func (s *Set) answerCall(_ context.Context, from string, request []byte) ([]byte, error) {
	in := codec.NewReader(request)
	in.Version("a call about damage", repairVersion)
	kind, id := in.Uint(), shard.ID(in.Uint())
	r := s.Get(id)
	if in.Err() != nil {
		return nil, in.Err()
	} else if r == nil || r.Group() == nil {
		return nil, fmt.Errorf("it runs no replica of %s", id)
	}
	switch kind {
	case callRecords:
		a, err := r.answer(in.Rest())
		return codec.Encode(a.code), err
	case callFence:
		entry, verdict := in.Uint(), in.Uint()
		if in.Err() != nil {
			return nil, in.Err()
		}
		return nil, r.exclusively(func() error { return r.stall.grantFence(entry, verdict) })
	default:
		return r.lender.answer(from, kind, in.Rest())
	}
}

// answer works while the replica's own apply waits.
func (r *Replica) answer(request []byte) (a memberAnswer, err error) {
	blank := false
	if a.leads = r.Leading(); r.Group() != nil {
		status := r.Group().Status()
		a.leads, a.term, blank = status.Ready, status.Term, status.LastIndex == 0
	}
	err = r.exclusively(func() (err error) {
		s := &r.stall
		a.applied, a.verdict = r.Applied(), max(r.fences.verdict, r.machine.DamageStatus().Verdict)
		a.stalled, a.decides = s.waiting, s.waiting && s.failure == nil
		a.stuck = blank || r.fetching.Load() || s.waiting && time.Since(s.since) > shortStall
		if len(request) > 0 {
			a.supply, a.behind, err = r.store.Supply(request)
		}
		return err
	})
	return a, err
}
