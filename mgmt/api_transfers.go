package mgmt

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/mgmt/internal/shape"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// In seconds.
	defaultTransferWait = 10
	maxTransferWait     = 25
	maxTransferIDs      = 10_000
)

func transferRoutes() []route {
	const path = "queues/{vhost}/{queue}/"
	return []route{
		postTransfer(path+"redrive", redrive, "Send dead letters back to the queues that they died in, and parked messages to the back of their own"),
		postTransfer(path+"move", startTransfer, "Move messages to another queue"),
		getList(path+"transfers", management, findTransfers, "List a queue's recent moves and redrives"),
		getOne(path+"transfers/{transfer}", management, findTransfers, "Show the progress of a move or a redrive"),
		remove(path+"transfers/{transfer}", management, cancelTransfer, "Stop a move or a redrive"),
	}
}

func postTransfer[T any](path string, start func(*call, T) (any, error), summary string) route {
	return post(path, management, using(decodeExactly[T], start), summary).
		reads(*new(T)).returns(admin.Transfer{}).answers(http.StatusOK, http.StatusAccepted).takes("wait")
}

// messageID is an id as text, or as a number.
type messageID wire.MessageID

func (id *messageID) UnmarshalJSON(raw []byte) error {
	parsed, err := parseMessageID("ids", string(bytes.Trim(raw, `"`)))
	if *id = messageID(parsed); err != nil {
		return wrongType[string](raw)
	}
	return nil
}

// Schema implements shape.Described.
func (messageID) Schema() shape.Schema { return shape.Schema{"type": "string"} }

type redriveBody struct {
	State string      `json:"state,omitempty"`
	IDs   []messageID `json:"ids,omitempty"`
	Count *integer    `json:"count,omitempty"`
}

type moveBody struct {
	Destination string      `json:"destination"`
	State       string      `json:"state,omitempty"`
	IDs         []messageID `json:"ids,omitempty"`
	Count       *integer    `json:"count,omitempty"`
}

// decodeExactly refuses a field that it does not know. A misspelt "ids" would otherwise mean every message.
func decodeExactly[T any](c *call) (body T, err error) {
	raw, err := c.readBody(defaultBodyLimit)
	if err != nil {
		return body, err
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(bytes.TrimPrefix(raw, []byte("\uFEFF")), &fields) // parseBody says what is wrong with it.
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !shape.HasField[T](name) {
			return body, badRequest("%.40q is not a field of this request", name)
		}
	}
	return parseBody[T](raw)
}

func redrive(c *call, body redriveBody) (any, error) {
	return startTransfer(c, moveBody{State: body.State, IDs: body.IDs, Count: body.Count})
}

// states returns 0 for a state that no transfer takes. Unless they are named, a move leaves
// parked messages alone, as they would fail in their new queue too.
func (b *moveBody) states() wire.State {
	switch {
	case b.State == "parked":
		return wire.Parked
	case b.State == "ready", b.State == "" && b.Destination != "" && b.IDs == nil:
		return wire.Ready
	case b.State == "":
		return wire.Ready | wire.Parked
	}
	return 0
}

func startTransfer(c *call, body moveBody) (any, error) {
	wait, err := c.bounded("wait", defaultTransferWait, 0, maxTransferWait)
	spec := admin.TransferSpec{Queue: c.queue(), Destination: body.Destination, States: body.states()}
	switch {
	case err != nil:
		return nil, err
	case spec.States == 0:
		return nil, badRequest("state must be ready or parked, not %.40q", body.State)
	case body.IDs != nil && body.Count != nil:
		return nil, badRequest("give ids or count, not both")
	case body.IDs != nil && (len(body.IDs) == 0 || len(body.IDs) > maxTransferIDs):
		return nil, badRequest("ids must name from 1 to %d messages", maxTransferIDs)
	case body.Count != nil && *body.Count < 1:
		return nil, badRequest("count must be at least 1")
	case body.Count != nil:
		spec.Count = int64(*body.Count)
	}
	for _, id := range body.IDs {
		spec.IDs = append(spec.IDs, wire.MessageID(id))
	}
	t, err := c.service.StartTransfer(c.ctx, c.actor(), spec, time.Duration(wait)*time.Second)
	if err != nil || t.State != admin.TransferRunning {
		return t, err
	}
	return responder(func(w http.ResponseWriter) { _ = writeJSON(w, http.StatusAccepted, t) }), nil // It always encodes.
}

func findTransfers(c *call) ([]admin.Transfer, error) {
	transfers, err := c.service.Transfers(c.ctx, c.actor(), c.queue())
	return filter(transfers, func(t admin.Transfer) bool { return c.matches("transfer", t.ID) }), err
}

func cancelTransfer(c *call) (any, error) {
	return done(c.service.CancelTransfer(c.ctx, c.actor(), c.queue(), c.param("transfer")))
}
