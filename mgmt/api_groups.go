package mgmt

import (
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/queue/wire"
)

func groupRoutes() []route {
	const groups = "queues/{vhost}/{queue}/groups"
	return []route{
		getList(groups, management, findGroups, "List a stream's consumer groups, with their lag"),
		putJSON(groups+"/{group}", management, resetGroup, "Move a consumer group to an offset or a time").answers(204),
		remove(groups+"/{group}", management, deleteGroup, "Forget a consumer group that has no members"),
		post(groups+"/{group}/parked/redrive", management, settleParked(true), "Offer a consumer group its parked messages again").
			takes("offset").returns(parkedCount{}),
		remove(groups+"/{group}/parked", management, settleParked(false), "Let a consumer group pass over its parked messages for good").
			takes("offset").returns(parkedCount{}).answers(http.StatusOK),
	}
}

func findGroups(c *call) ([]admin.StreamGroup, error) {
	return c.service.StreamGroups(c.ctx, c.queue())
}

// groupReset holds exactly one of its fields.
type groupReset struct {
	// Offset is a number, "first", "last" or "next".
	Offset json.RawMessage `json:"offset,omitempty"`
	// Timestamp is Unix milliseconds, or RFC 3339 text.
	Timestamp json.RawMessage `json:"timestamp,omitempty"`
}

func (r groupReset) start() (wire.Start, error) {
	from, raw := wire.FromOffset, r.Offset
	if r.Timestamp != nil {
		from, raw = wire.FromTime, r.Timestamp
	}
	if (r.Offset == nil) == (r.Timestamp == nil) {
		return wire.Start{}, badRequest("give either offset or timestamp")
	}
	text := string(raw)
	_ = json.Unmarshal(raw, &text) // A number stays as it was written.
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
		return wire.Start{From: from, Value: n}, nil
	}
	if from == wire.FromTime {
		at, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return wire.Start{}, badRequest("timestamp must be Unix milliseconds, or a time such as 2030-01-31T09:00:00Z")
		}
		return wire.Start{From: from, Value: at.UnixMilli()}, nil
	}
	if from, known := map[string]wire.StartKind{"first": wire.FromFirst, "last": wire.FromLast, "next": wire.FromNext}[text]; known {
		return wire.Start{From: from}, nil
	}
	return wire.Start{}, badRequest("offset must be a number from 0, first, last or next")
}

func resetGroup(c *call, body groupReset) (any, error) {
	start, err := body.start()
	if err != nil {
		return nil, err
	}
	return done(c.service.ResetStreamGroup(c.ctx, c.actor(), c.queue(), c.param("group"), start))
}

func deleteGroup(c *call) (any, error) {
	return done(c.service.DeleteStreamGroup(c.ctx, c.actor(), c.queue(), c.param("group")))
}

type parkedCount struct {
	Count uint64 `json:"count"`
}

// settleParked acts on the one message at ?offset=, or else on all.
func settleParked(redrive bool) handler {
	return func(c *call) (_ any, err error) {
		within := wire.Span{To: math.MaxUint64}
		if c.r.URL.Query().Has("offset") {
			if within.From, err = parseMessageID("offset", c.query("offset")); err != nil {
				return nil, err
			}
			within.To = within.From + 1
		}
		count, err := c.service.SettleParked(c.ctx, c.actor(), c.queue(), c.param("group"), within, redrive)
		return parkedCount{count}, err
	}
}
