package clock

import "time"

// Beat is the pace of an idle node's periodic work.
const Beat = 250 * time.Millisecond

// UntilBeat returns the time to the next multiple of period, itself a multiple of
// Beat. Waking up is most of what an idle node costs, so its chores wake together.
func UntilBeat(period time.Duration) time.Duration {
	return period - time.Duration(time.Now().UnixNano())%period
}
