package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const Accepted = wire.Accepted
const Ack = wire.Ack
const Activated = wire.Activated
const AnyState = wire.AnyState

var AppendBatch = wire.AppendBatch
var AppendEndSession = wire.AppendEndEpoch
var AppendNewLeader = wire.AppendNewLeader
var AppendQuiesce = wire.AppendQuiesce
var AppendRecovered = wire.AppendRecovered
var AppendResume = wire.AppendResume

const AsPublished = wire.AsPublished

type Batch = wire.Batch
type Candidacy = wire.Candidacy
type ChunkBuilder = message.ChunkBuilder

const Classic = wire.Classic

type Config = wire.Config
type ConsumerID = wire.ConsumerID

const Deactivated = wire.Deactivated
const Delayed = wire.Delayed
const Deleting = wire.Deleting
const Delivered = wire.Delivered

type Deliveries = wire.Deliveries

const DeliveryLimit = message.DeliveryLimit
const Discard = wire.Discard
const DropHead = wire.DropHead
const Empty = wire.Empty

type Event = wire.Event
type EventKind = wire.EventKind

const Expired = message.Expired

type ExportBatch = wire.ExportBatch
type Forwarded = wire.Forwarded

const Forwarding = wire.Forwarding
const FromAge = wire.FromAge
const FromFirst = wire.FromFirst
const FromLast = wire.FromLast
const FromNext = wire.FromNext
const FromOffset = wire.FromOffset
const FromTime = wire.FromTime
const Gap = wire.Gap

type GroupInfo = wire.GroupInfo
type ID = wire.ID

const InOrder = wire.InOrder
const InStep = wire.InStep
const InUse = wire.InUse

type Kind = wire.Kind
type Limit = message.Limit
type LinkState = wire.LinkState
type Mark = wire.Mark

const MaxLength = message.MaxLength
const MaxWaitlists = wire.MaxWaitlists

type Message = message.Message
type MessageID = wire.MessageID
type NativeChunk = message.NativeChunk

const NeverFits = wire.NeverFits
const NoEviction = wire.NoEviction
const NoRoom = wire.NoRoom
const NoTarget = message.NoTarget
const NotEmpty = wire.NotEmpty
const NotFound = wire.NotFound
const OK = wire.OK

type Outcome = wire.Outcome
type Outgoing = wire.Outgoing
type Overflow = wire.Overflow

const Park = wire.Park
const Parked = wire.Parked

var ParseReceipt = wire.ParseReceipt
var ParseReport = wire.ParseReport
var ParseStreamInfo = wire.ParseStreamInfo

const Partial = wire.Partial
const PastTheEnd = wire.PastTheEnd
const QueueDeleted = wire.QueueDeleted
const Quorum = wire.Quorum
const Ready = wire.Ready

type Reason = message.Reason

const RecallWanted = wire.RecallWanted

type Receipt = wire.Receipt

const Refused = wire.Refused
const RejectPublish = wire.RejectPublish
const RejectPublishDLX = wire.RejectPublishDLX
const Rejected = message.Rejected
const Replaced = wire.Replaced
const Replied = wire.Replied

type Reply = wire.Reply
type Report = wire.Report
type RequestID = wire.RequestID

const Requeue = wire.Requeue
const RequeueFailed = wire.RequeueFailed
const Reset = wire.Reset

type Retry = wire.Retry

const RetryAll = wire.RetryAll
const RetryDisabled = wire.RetryDisabled
const RetryFailed = wire.RetryFailed
const RetryReturned = wire.RetryReturned

type Session = wire.Epoch
type Span = wire.Span
type Start = wire.Start

var StartEntry = wire.StartEntry

type StartKind = wire.StartKind
type State = wire.State
type Status = wire.Status
type Step = wire.Step

const Stream = wire.Stream

type StreamInfo = wire.StreamInfo
type Subscription = wire.Subscription
type Target = wire.Target
type Terms = wire.Terms

const TimedOut = wire.TimedOut
const TooLarge = message.TooLarge
const TooMany = wire.TooMany
const Unacked = wire.Unacked
const Unfinished = wire.Unfinished
const Unframeable = message.Unframeable

type Unpacker = message.Unpacker

const Unsupported = wire.Unsupported
const Untouched = wire.Untouched

type Verdict = wire.Verdict
