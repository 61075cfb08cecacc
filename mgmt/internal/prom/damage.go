package prom

import "github.com/warrenmq/warren/broker/admin"

func (s *scrape) damage(m admin.Metrics) {
	d := m.Damage
	s.count("warren_damage_queues", "Queues with losses to damaged files that nobody has acknowledged", int64(len(d.Losses)))
	for _, l := range d.Losses {
		s.value("warren_damage_lost_messages", "Messages that a queue has lost to damaged files, until that is acknowledged", float64(l.Messages), "vhost", l.VHost, "queue", l.Name)
	}
	s.count("warren_damage_unrepaired_blocks", "Damaged blocks on this node that are neither repaired nor given up", int64(d.Unrepaired))
	s.count("warren_damage_stalled_replicas", "Replicas on this node that cannot apply their log until a repair", int64(d.Stalled))
	s.value("warren_damage_repaired_blocks_total", "Damaged blocks that this node has replaced with a sound copy", float64(m.Meter.BlocksRepaired.Load()))
	s.value("warren_scrub_bytes_total", "Bytes of stored messages that the scrub has checked", float64(m.Meter.BytesScrubbed.Load()))
	s.value("warren_scrub_age_seconds", "Time since the scrub last finished a pass, for the replica where that is longest", d.ScrubAge.Seconds())
}
