package wire

import (
	"encoding/binary"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
)

// LinkState is how the machine sees an epoch.
type LinkState uint8

// The link states.
const (
	// InStep is the normal case.
	InStep LinkState = iota
	// Gap says that a batch arrived before an earlier one and was ignored: resume.
	Gap
	// Reset says that the epoch is over, and the fate of its unapplied batches
	// unknown. Report.Applied then holds the highest epoch id that the node has used.
	Reset
	// Partial says that the report was full before its end: handle it, and resume.
	Partial
)

// Report is what one entry has to say to one epoch.
//
//	version u8 | link state u8 | epoch u64 | applied u64 | after u64 | through u64 | event...
//
// A node that has not seen event After has missed a report: it must ignore this one
// and resume. Otherwise it handles the events numbered above the last that it saw,
// has then seen Through, and confirms the batches up to Applied.
type Report struct {
	LinkState      LinkState
	Epoch          uint64
	Applied        uint64
	After, Through uint64
	events         codec.Reader
	whole          []byte
}

const reportVersion = 1

// ReportHeaderSize is the size of a report that has no events.
const ReportHeaderSize = 2 + 4*8

// PutHeader fills in the first ReportHeaderSize bytes of b, which the events follow.
func (r *Report) PutHeader(b []byte) {
	b[0], b[1] = reportVersion, byte(r.LinkState)
	for i, v := range [...]uint64{r.Epoch, r.Applied, r.After, r.Through} {
		binary.LittleEndian.PutUint64(b[2+8*i:], v)
	}
}

// ParseReport reads the header of a report. Its events point into b.
func ParseReport(b []byte) (Report, error) {
	in := codec.NewReader(b)
	in.Version("a shard's report", reportVersion)
	header := in.Take(ReportHeaderSize - 1)
	if in.Err() != nil {
		return Report{}, in.Err()
	}
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(header[1+8*i:]) }
	return Report{LinkState(header[0]), field(0), field(1), field(2), field(3), in, b}, nil
}

// EventKind says which fields of an Event are set.
type EventKind uint8

// The kinds of Event.
const (
	// Delivered sets Consumer, Delivery and the fields after it.
	Delivered EventKind = iota + 1
	// Replied sets Request and Reply.
	Replied
	// Refused sets Sequence, First and Last: those publishes of that batch are nacked.
	Refused
	// QueueDeleted sets Consumer, which is gone with all that it held.
	QueueDeleted
	// TimedOut sets Consumer and Timeout. The consumer is cancelled, its overdue
	// deliveries are requeued, and it can still settle the rest.
	TimedOut
	// Replaced sets Consumer, an outbox's, which is gone with all that it held.
	Replaced
	// RecallWanted sets Consumer, whose node is to answer with Batch.Recall.
	RecallWanted
	// Recounted sets Consumer, which polls, and Delivery: the number that the queue's last ready message would get.
	Recounted
)

// The events of an election among the readers of a stream. Each sets Consumer, which stays.
const (
	// Activated makes a reader the one of its name that may read.
	Activated EventKind = 32 + iota
	// Deactivated asks the active reader to stop and Yield.
	Deactivated
)

// Status is the outcome of a request.
type Status uint8

// The statuses. The numbers are stored: only add to them.
const (
	OK Status = iota
	// NotFound: the shard has no such queue.
	NotFound
	// Deleting: the queue is about to be deleted, and whoever hears so may do it.
	Deleting
	// Empty: there was no message.
	Empty
	// InUse: the queue has consumers, or an exclusive one; or the message is held.
	InUse
	// NotEmpty: the queue has ready messages.
	NotEmpty
	// Unsupported: this kind of queue does not do that.
	Unsupported
	// TooMany: a limit was reached.
	TooMany
	// Unfinished: one entry was not enough, or the queue is still at work on earlier commands,
	// so send the request again.
	Unfinished
	// PastTheEnd: the stream has not reached that offset. Count is its next.
	PastTheEnd
)

// Reply answers a request. Ready and Consumers are the queue's counts after it.
type Reply struct {
	Status           Status
	Ready, Consumers uint64
	Count            uint64
	Data             []byte // For requests to a stream.
}

func (r *Reply) code(c *codec.Coder) {
	codec.Uints(c, &r.Status)
	codec.Uints(c, &r.Ready, &r.Consumers, &r.Count)
	c.Bytes(&r.Data)
}

// Event is one thing that the machine tells a node.
type Event struct {
	Kind     EventKind
	Number   uint64
	Consumer ConsumerID

	// Delivery counts a consumer's deliveries from 1. It can skip after a resume.
	Delivery    uint64
	ID          MessageID
	Redelivered bool
	// Acquired and Failed are x-acquired-count and x-delivery-count; both are 0 on a
	// classic queue. Counted says that a publisher's own such headers must be removed.
	Acquired, Failed uint32
	Counted          bool
	Demand           Demand
	// Cost is what the delivery took from the consumer's byte credit.
	Cost    int64
	Message message.Message
	// head and encoded are the delivery without its kind, and its message, for Deliveries.
	head, encoded []byte

	Request RequestID
	Reply   Reply

	Sequence    uint64
	First, Last int

	Timeout int64
}

// Demand is what a delivery says of its consumer's need for read-ahead. The first feature level says nothing.
type Demand uint8

const (
	// Waited says that the message was ready before its consumer had room.
	Waited Demand = deliveryWaited
	// Ahead says that it is beyond its consumer's prefetch.
	Ahead Demand = deliveryAhead
)

// DeliveryOverhead stands for the frames and bookkeeping around a message.
const DeliveryOverhead = 64

// A delivery has a fixed layout, as it is the one event that comes by the million:
//
//	kind u8 | number u64 | consumer u64 | delivery u64 | id u64 | acquired u32 | failed u32 | flags u8 | length u32 | message
//
// In place of a message that the report has carried before comes where that starts, as a u32.
const (
	deliveryFlagsAt    = 1 + 4*8 + 2*4
	deliveryHeaderSize = deliveryFlagsAt + 1 + 4
)

// The flags of a delivery.
const (
	deliveryRedelivered = 1 << iota
	deliveryCounted
	deliveryRepeated
	deliveryWaited
	deliveryAhead
)

// AppendDelivery encodes a Delivered event up to its message, which must follow. It takes the
// fields one by one, because filling in an Event for each delivery would show in profiles.
func AppendDelivery(b []byte, number uint64, consumer ConsumerID, delivery uint64, id MessageID, acquired, failed uint32, counted bool, demand Demand, length int) []byte {
	start := len(b)
	b = append(b, make([]byte, deliveryHeaderSize)...)
	head, le := (*[deliveryHeaderSize]byte)(b[start:]), binary.LittleEndian
	head[0] = byte(Delivered)
	le.PutUint64(head[1:], number)
	le.PutUint64(head[9:], uint64(consumer))
	le.PutUint64(head[17:], delivery)
	le.PutUint64(head[25:], uint64(id))
	if counted {
		le.PutUint32(head[33:], acquired)
		le.PutUint32(head[37:], failed)
		head[41] = deliveryCounted
	}
	if acquired > 0 {
		head[41] |= deliveryRedelivered
	}
	head[41] |= byte(demand)
	le.PutUint32(head[42:], uint32(length))
	return b
}

// readDelivery looks for a repeated message in report.
func (e *Event) readDelivery(in *codec.Reader, report []byte) {
	head := in.Take(deliveryHeaderSize - 1)
	if head == nil {
		return
	}
	le := binary.LittleEndian
	e.Number, e.Consumer = le.Uint64(head), ConsumerID(le.Uint64(head[8:]))
	e.Delivery, e.ID = le.Uint64(head[16:]), MessageID(le.Uint64(head[24:]))
	e.Acquired, e.Failed = le.Uint32(head[32:]), le.Uint32(head[36:])
	e.Redelivered, e.Counted = head[40]&deliveryRedelivered != 0, head[40]&deliveryCounted != 0
	e.Demand = Demand(head[40]) & (Waited | Ahead)
	var data []byte
	if length := uint64(le.Uint32(head[41:])); head[40]&deliveryRepeated == 0 {
		data = in.Take(length)
	} else if at := in.Take(4); at != nil {
		earlier := codec.NewReader(report)
		earlier.Take(uint64(le.Uint32(at)))
		data = earlier.Take(length) // If the report is too short, there is no message to decode.
	}
	e.head, e.encoded = head, data
	e.Cost = int64(len(data)) + DeliveryOverhead
	if err := e.Message.Decode(data); err != nil {
		in.Fail(err)
	}
}

// Code codes what follows the kind of any event but a delivery.
func (e *Event) Code(c *codec.Coder) {
	codec.Uints(c, &e.Number)
	switch e.Kind {
	case Replied:
		codec.Uints(c, &e.Request)
		e.Reply.code(c)
	case Refused:
		codec.Uints(c, &e.Sequence)
		codec.Ints(c, &e.First, &e.Last)
	case QueueDeleted, TimedOut, Replaced, RecallWanted, Activated, Deactivated:
		codec.Uints(c, &e.Consumer)
		codec.Ints(c, &e.Timeout)
	case Recounted:
		codec.Uints(c, &e.Consumer)
		codec.Uints(c, &e.Delivery)
	default:
		c.Require(false)
	}
}

// Next decodes the next event into e, leaving the fields of other kinds as they were.
// After it returns false, Err says whether the report was whole.
func (r *Report) Next(e *Event) bool {
	if r.events.Len() == 0 {
		return false
	}
	if e.Kind = EventKind(r.events.Byte()); e.Kind == Delivered {
		e.readDelivery(&r.events, r.whole)
	} else {
		c := codec.Decoder(r.events.Rest())
		e.Code(c)
		r.events = c.In
	}
	return r.events.Err() == nil
}

// Err returns what was wrong with the events.
func (r *Report) Err() error { return r.events.Err() }
