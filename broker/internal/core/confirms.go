package core

import (
	"sync"

	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/shard"
)

// Run is the outcome of a range of a publisher's tags.
type Run = shard.Run

// confirmJoin turns the answers of shards into one outcome for each of a publisher's tags.
// A message that went to several shards is stored only if all of them say so.
type confirmJoin struct {
	session *Session
	sink    PublisherSink

	mu     sync.Mutex
	shared map[uint64]sharedPublish // Those that several shards have to answer.
	joined []Run
	counts clients.PublishCounts
}

type sharedPublish struct {
	waiting         int
	failed, refused bool
}

func (j *confirmJoin) expect(tag uint64, shards int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.shared == nil {
		j.shared = map[uint64]sharedPublish{}
	}
	j.shared[tag] = sharedPublish{waiting: shards}
}

// answer receives one shard's answers.
func (j *confirmJoin) answer(runs []Run) {
	defer j.session.surviveBug()
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.shared) > 0 {
		runs = j.join(runs)
	}
	for _, run := range runs {
		if run.OK {
			j.counts.Confirmed += run.Last - run.First + 1
		}
	}
	if len(runs) > 0 {
		j.sink.Confirm(runs)
	}
}

// join returns the tags among runs for which no other shard is awaited.
func (j *confirmJoin) join(runs []Run) []Run {
	j.joined = j.joined[:0]
	for _, run := range runs {
		for tag := run.First; tag <= run.Last; tag++ {
			publish := j.shared[tag]
			publish.failed, publish.refused = publish.failed || !run.OK, publish.refused || run.Refused
			if publish.waiting--; publish.waiting > 0 {
				j.shared[tag] = publish
				continue
			}
			delete(j.shared, tag)
			next := Run{First: tag, Last: tag, OK: !publish.failed, Refused: publish.refused}
			if n := len(j.joined); n > 0 && j.joined[n-1].LeadsTo(next) {
				j.joined[n-1].Last = tag
			} else {
				j.joined = append(j.joined, next)
			}
		}
	}
	return j.joined
}

func (j *confirmJoin) count(more *clients.PublishCounts) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts.Add(more)
}
