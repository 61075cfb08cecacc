package format

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/message"
)

const deathHeader = "x-death"

// history returns the message's deaths, the latest first. An x-death header that a
// client published is not history.
func history(m *message.Message) (deaths []amqp.Table) {
	if !m.DeadLettered {
		return nil
	}
	header, _ := headersOf(m).Get(deathHeader)
	for item := range header.Items() {
		if death, ok := item.Table(); ok {
			deaths = append(deaths, death)
		}
	}
	return deaths
}

func textOf(table amqp.Table, name string) string {
	value, _ := table.Get(name)
	text, _ := value.Text()
	return text
}

// CycleQueues names the queues that a dead letter must not go to: those that it has
// died in with no client having rejected it since, so that it would circle for ever.
func CycleQueues(m *message.Message) (names []string) {
	for _, death := range history(m) {
		if textOf(death, "reason") == message.Rejected.String() {
			break
		}
		names = append(names, textOf(death, "queue"))
	}
	return names
}

// DiedOf reports whether the broker last dead-lettered the message for that reason.
func DiedOf(m *message.Message, reason message.Reason) bool {
	deaths := history(m)
	return len(deaths) > 0 && textOf(deaths[0], "reason") == reason.String()
}
