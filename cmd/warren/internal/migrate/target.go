package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/queue/wire"
)

// renewAtMost bounds how often a queue with x-expires is used, however soon it expires.
const renewAtMost = 100 * time.Millisecond

var errNoQueue = errors.New("there is no such queue in Warren; declare it, and run again")

// store sends an export batch. An interrupt does not cut it short, which would repeat its messages.
func (m *migration) store(ctx context.Context, q queueName, batch *wire.ExportBatch) (receipt admin.Imported, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	switch err := m.target.Upload(ctx, q.path()+"/import", bytes.NewReader(batch.Bytes()), &receipt); {
	case apiclient.IsNotFound(err):
		return receipt, errNoQueue
	case err != nil:
		return receipt, fmt.Errorf("storing in Warren: %w", err)
	case receipt.Stored > uint64(batch.Len()):
		return receipt, errors.New("storing in Warren: its answer makes no sense")
	}
	return receipt, nil
}

func (m *migration) countCarried(q *sourceQueue, messages int64) {
	q.carried, m.carried = q.carried+messages, m.carried+messages
	m.bar.Show(m.carried, m.total)
}

// prepareTarget refuses a queue in Warren that would not keep the messages as the source's
// does. That can be one which was declared before the definitions were copied.
func (m *migration) prepareTarget(ctx context.Context, q *sourceQueue) error {
	var target struct {
		listedQueue
		Settings []admin.Setting `json:"effective_settings"`
	}
	if err := m.target.Do(ctx, http.MethodGet, q.path(), nil, &target); apiclient.IsNotFound(err) {
		return errNoQueue
	} else if err != nil {
		return fmt.Errorf("asking Warren: %w", err)
	}
	if target.Exclusive || q.Durable && !target.Durable || target.AutoDelete && !q.AutoDelete {
		return errors.New("Warren's queue is exclusive, transient or auto-delete, and the source's is not")
	}
	for _, setting := range target.Settings {
		switch millis, _ := setting.Value.(float64); {
		case setting.Key == "message-ttl" && millis == 0:
			return errors.New("Warren's queue has a TTL of 0, which would end the messages as they arrive")
		case setting.Key == "expires":
			expires := time.Duration(millis) * time.Millisecond
			m.renewing.Go(func() { m.renew(ctx, q.queueName, max(expires/4, renewAtMost)) })
			m.say("Note: Warren deletes %s, with its messages, once it has been unused for %s after this run.", q, expires)
		}
	}
	return nil
}

// renew keeps a queue with x-expires in use until the run ends, because its consumers start only then.
func (m *migration) renew(ctx context.Context, q queueName, every time.Duration) {
	for tick := time.Tick(every); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		renewing, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		// A failure is made up for at the next tick.
		_ = m.target.Upload(renewing, q.path()+"/import", bytes.NewReader(new(wire.ExportBatch).Bytes()), new(admin.Imported))
		cancel()
	}
}
