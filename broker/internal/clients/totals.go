package clients

// Tally is what one client, or many, have done since the node started.
type Tally struct {
	Counts
	BytesIn, BytesOut uint64
	// Publishers and Consumers are current numbers.
	Publishers, Consumers int

	// The registry counts these itself.
	ConnectionsOpened, ConnectionsClosed uint64
	ChannelsOpened, ChannelsClosed       uint64
}

func (t *Tally) add(u *Tally) {
	t.Add(&u.Counts)
	t.BytesIn += u.BytesIn
	t.BytesOut += u.BytesOut
	t.Publishers += u.Publishers
	t.Consumers += u.Consumers
	t.ConnectionsOpened += u.ConnectionsOpened
	t.ConnectionsClosed += u.ConnectionsClosed
	t.ChannelsOpened += u.ChannelsOpened
	t.ChannelsClosed += u.ChannelsClosed
}

// history keeps the counts that outlast connections. The registry's lock guards it.
type history map[historyKey]*Tally

// historyKey has an empty vhost for the sum of those that have been deleted.
type historyKey struct{ protocol, vhost string }

func (h history) of(protocol, vhost string) *Tally { return entry(h, historyKey{protocol, vhost}) }

func entry[K comparable](tallies map[K]*Tally, key K) *Tally {
	if tallies[key] == nil {
		tallies[key] = new(Tally)
	}
	return tallies[key]
}

// Record adds the messages of a request that had no connection.
func (r *Registry) Record(protocol, vhost string, counts *Counts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.of(protocol, vhost).Add(counts)
}

// Totals sums a node's clients, those that have left included.
type Totals struct {
	Tally
	Protocols, VHosts map[string]*Tally
}

// Totals returns the sums as they are now.
func (r *Registry) Totals() *Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	state, all := r.state(), history{}
	for key, past := range r.history {
		// A deleted vhost is kept until its last client has left, or else the close would
		// count against the next one of that name.
		if key.vhost != "" && state.VHost(key.vhost) == nil && r.usage.toVHost[key.vhost] == 0 {
			r.history.of(key.protocol, "").add(past)
			delete(r.history, key)
		}
	}
	for key, past := range r.history {
		all[key] = new(*past)
	}
	for _, c := range r.open {
		c.client.Count(all.of(c.client.Protocol(), c.login.VHost))
	}
	totals := &Totals{Protocols: map[string]*Tally{AMQP091: {}, Stream: {}}, VHosts: map[string]*Tally{}}
	for key, t := range all {
		totals.add(t)
		entry(totals.Protocols, key.protocol).add(t)
		entry(totals.VHosts, key.vhost).add(t)
	}
	delete(totals.VHosts, "")
	return totals
}
