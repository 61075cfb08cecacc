package mgmt

import (
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	defaultBrowseLimit = 50
	maxBrowseLimit     = 1000
	defaultTruncate    = 50_000
)

func browseRoutes() []route {
	const path = "queues/{vhost}/{queue}/"
	return []route{
		get(path+"messages", management, using(browseQuery, browse), "Look at a queue's messages, changing nothing").returns(browsePage{}).
			takes("state", "group", "limit", "cursor", "contains", "truncate", "encoding", "offset", "timestamp").asHeavy(),
		remove(path+"messages/{message}", management, removeMessage, "Delete one ready, delayed or parked message"),
		put(path+"pause", management, pauseQueue(true), "Stop deliveries, while publishing goes on").answers(http.StatusNoContent),
		put(path+"resume", management, pauseQueue(false), "Restart deliveries").answers(http.StatusNoContent),
		postJSON("exchanges/{vhost}/{exchange}/route", management, testRoute, "Show where a message would go, without publishing it").
			returns(admin.RouteTest{}),
	}
}

type browsePage struct {
	Items      []browsedMessage `json:"items"`
	NextCursor *string          `json:"next_cursor"`
	Scanned    int              `json:"scanned"`
}

type browsedMessage struct {
	// ID is text, because JavaScript would round it.
	ID        string  `json:"id"`
	State     string  `json:"state"`
	ParkedFor string  `json:"parked_reason,omitempty"`
	Arrived   int64   `json:"arrived_at"`
	Due       int64   `json:"due_at,omitempty"`
	Offset    *uint64 `json:"offset,omitempty"`
	message
}

var stateNames = map[wire.State]string{
	wire.Ready: "ready", wire.Unacked: "unacked", wire.Delayed: "delayed", wire.Forwarding: "forwarding", wire.Parked: "parked",
}

func parseStates(list string) (states wire.State, err error) {
	for name := range strings.SplitSeq(list, ",") {
		var named wire.State
		for state, known := range stateNames {
			if name == known || name == "" || name == "all" {
				named |= state
			}
		}
		if named == 0 {
			return 0, badRequest("state must be ready, unacked, delayed, forwarding or parked, not %.40q", name)
		}
		states |= named
	}
	return states, nil
}

func parseMessageID(what, text string) (wire.MessageID, error) {
	id, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, badRequest("%s: %.40q is not a message's id", what, text)
	}
	return wire.MessageID(id), nil
}

func formatMessageID(id wire.MessageID) string { return strconv.FormatUint(uint64(id), 10) }

// bounded returns a query parameter that is a number from least to most.
func (c *call) bounded(name string, usual, least, most int) (int, error) {
	if c.query(name) == "" {
		return usual, nil
	}
	n, err := strconv.Atoi(c.query(name))
	if err != nil || n < least || n > most {
		return 0, badRequest("%s must be a number from %d to %d", name, least, most)
	}
	return n, nil
}

func browseQuery(c *call) (q admin.BrowseQuery, err error) {
	q.Contains, q.Group = []byte(c.query("contains")), c.query("group")
	if q.States, err = parseStates(c.query("state")); err != nil {
		return q, err
	}
	if q.Limit, err = c.bounded("limit", defaultBrowseLimit, 1, maxBrowseLimit); err != nil {
		return q, err
	}
	if q.Truncate, err = c.bounded("truncate", defaultTruncate, 0, math.MaxInt32); err != nil {
		return q, err
	}
	given := func(name string) (raw json.RawMessage) {
		if c.query(name) != "" {
			raw, _ = json.Marshal(c.query(name)) // Text always encodes.
		}
		return raw
	}
	if cursor := c.query("cursor"); cursor != "" {
		q.From, err = parseMessageID("cursor", cursor)
	} else if place := (groupReset{Offset: given("offset"), Timestamp: given("timestamp")}); place.Offset != nil || place.Timestamp != nil {
		q.Start = new(wire.Start)
		*q.Start, err = place.start()
	}
	return q, err
}

func browse(c *call, query admin.BrowseQuery) (any, error) {
	encoding := c.query("encoding")
	if encoding != "" && encoding != "auto" && encoding != "base64" {
		return nil, badRequest("encoding must be auto or base64")
	}
	found, err := c.service.Browse(c.ctx, c.actor(), c.queue(), query)
	if err != nil {
		return nil, err
	}
	page := browsePage{Items: []browsedMessage{}, Scanned: found.Scanned}
	if found.More {
		page.NextCursor = new(formatMessageID(found.Next))
	}
	for _, m := range found.Items {
		if len(m.Body) < m.Size && encoding != "base64" {
			m.Body = wholeCharacters(m.Body)
		}
		shown := browsedMessage{
			ID: formatMessageID(m.ID), State: stateNames[m.State], ParkedFor: m.ParkedFor, Arrived: m.Arrived, Due: m.Due,
			message: showMessage(m.Message, len(m.Body), encoding == "base64"),
		}
		if shown.Size = m.Size; found.Stream {
			shown.Offset = new(uint64(m.ID))
		}
		page.Items = append(page.Items, shown)
	}
	return page, nil
}

// wholeCharacters keeps text that was cut inside a character from showing as base64.
func wholeCharacters(cut []byte) []byte {
	for end := len(cut); end > max(0, len(cut)-utf8.UTFMax); end-- {
		if utf8.Valid(cut[:end]) {
			return cut[:end]
		}
	}
	return cut
}

func removeMessage(c *call) (any, error) {
	id, err := parseMessageID("the path", c.param("message"))
	if err == nil {
		err = c.service.RemoveMessage(c.ctx, c.actor(), c.queue(), id)
	}
	if errors.Is(err, admin.ErrHeld) {
		return nil, &Refusal{http.StatusConflict, "conflict", err.Error()}
	}
	return done(err)
}

func pauseQueue(paused bool) handler {
	return func(c *call) (any, error) { return done(c.service.PauseQueue(c.ctx, c.actor(), c.queue(), paused)) }
}

type routeBody struct {
	RoutingKey string `json:"routing_key,omitempty"`
	Headers    table  `json:"headers,omitempty"`
}

func testRoute(c *call, body routeBody) (any, error) {
	if len(body.RoutingKey) > amqp.MaxShortString {
		return nil, badRequest("routing_key is longer than %d bytes", amqp.MaxShortString)
	}
	return c.service.TestRoute(c.actor(), c.exchange("exchange"), body.RoutingKey, amqp.Table(body.Headers))
}
