package replica

import "github.com/warrenmq/warren/broker/internal/shard"

// server is the side of a Set that links and other nodes reach.
type server struct{ *Set }

// Submit implements shard.Replicas.
func (s server) Submit(id shard.ID, size int, write func([]byte) []byte) bool {
	r := s.Get(id)
	return r != nil && r.inbox.add(size, write)
}

// IfLeading implements shard.Replicas.
func (s server) IfLeading(id shard.ID, say func(term uint64)) {
	if r := s.Get(id); r != nil {
		r.role.ifLeading(say)
	}
}

// ShareCommits implements shard.Replicas.
func (s server) ShareCommits(id shard.ID) {
	if r := s.Get(id); r != nil && r.Leading() && r.Group() != nil && r.followed.Swap(followTicks) <= 0 {
		r.Group().AnnounceCommit()
	}
}

// HoldsOnlyCopy implements shard.Replicas.
func (s server) HoldsOnlyCopy(id shard.ID) bool {
	r := s.Get(id)
	return r != nil && r.Err() == nil && r.onlyCopy()
}
