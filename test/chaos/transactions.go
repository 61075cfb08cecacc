//go:build unix

package main

import (
	"math/rand/v2"
	"time"
)

// transacted publishes and acks in transactions, and rolls some of both back.
func transacted() *workload {
	w := ordered("transactions")
	w.visit = (*publisher).transact
	for i := range w.consumers {
		w.consumers[i].transacts = true
	}
	return w
}

func (p *publisher) transact(v *visit) error {
	if err := v.Tx(); err != nil {
		return err
	}
	channel := p.ledger.OpenChannel()
	for bursts := v.node.round.newPacer(); bursts.await(v); {
		staged := make([]outgoing, 1+rand.N(2*p.perBurst))
		for i := range staged {
			staged[i] = p.next(channel, p.key)
			staged[i].sent = time.Now()
			// Until the commit is asked for, nobody may see it.
			p.ledger.SetStaged(staged[i].id, true)
			if err := v.Publish(p.exchange, p.key, false, false, staged[i].Publishing); err != nil {
				return err
			}
		}
		if rand.N(5) == 0 {
			if err := v.TxRollback(); err != nil {
				return err
			}
			continue
		}
		for _, m := range staged {
			p.ledger.SetStaged(m.id, false)
		}
		if err := v.TxCommit(); err != nil {
			return err
		}
		for _, m := range staged {
			p.confirm(v, m)
		}
	}
	return nil
}

// answerInTransaction first, now and then, discards all that is held and takes that back.
func (w *workload) answerInTransaction(v *visit, held []heldDelivery) error {
	if rand.N(5) == 0 {
		if err := v.Nack(held[len(held)-1].tag, true, false); err != nil {
			return err
		}
		if err := v.TxRollback(); err != nil {
			return err
		}
	}
	if err := w.answer(v, held); err != nil {
		return err
	}
	return v.TxCommit()
}
