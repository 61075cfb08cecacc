package replica

import "github.com/warrenmq/warren/internal/budget"

// CountMemory shows in the node's budget what the lanes and the classic queues' inbox use. A Raft
// shard's inbox joins as it opens.
func (s *Set) CountMemory() {
	s.options.Budget.Pool(budget.Lanes).Measure(s.budget.Used)
	for _, r := range s.replicas.All() {
		r.inbox.useBudget(s.options.Budget.Pool(budget.Log))
	}
}
