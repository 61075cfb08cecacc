package queue

import "github.com/warrenmq/warren/internal/codec"

// effortPerTurn is what one job may spend while others wait.
const effortPerTurn = effortPerEntry / 8

// job is work that an entry had no effort left for: a queue's, a pool's or an ended epoch's.
// Jobs take turns at the start of the entries that follow.
type job struct {
	owner    jobOwner
	turn     uint64 // From Machine.counter, or 0 unless it waits.
	position int
}

type jobOwner interface {
	proceed()
	beforeChange()
}

func (j *job) before(other *job) bool { return j.turn < other.turn }
func (j *job) place(position int)     { j.position = position }

// startJob has the owner's proceed called once, after the jobs that wait already.
func (m *Machine) startJob(j *job) {
	if j.turn == 0 {
		j.owner.beforeChange()
		j.turn = m.nextCount()
		m.jobs.push(j)
	}
}

func (m *Machine) stopJob(j *job) {
	if j.turn != 0 {
		j.owner.beforeChange()
		j.turn = 0
		m.jobs.remove(j.position)
	}
}

func (m *Machine) runJobs() {
	for left := effortPerEntry; len(m.jobs) > 0 && left > 0 && m.err == nil; {
		j := m.jobs[0]
		m.stopJob(j)
		m.effort = effortPerTurn
		j.owner.proceed()
		m.dispatchDirty()
		left -= effortPerTurn - m.effort + 1
	}
}

func (j *job) code(c *codec.Coder, m *Machine) {
	if codec.Uints(c, &j.turn); c.Reading() && j.turn != 0 {
		m.jobs.push(j)
	}
}
