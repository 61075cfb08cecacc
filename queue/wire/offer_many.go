package wire

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
)

// MaxOfferedCopies bounds the queues times the messages of one OfferToMany, and so its effort.
const MaxOfferedCopies = 8192

// OfferToMany is the same Offer to several queues, which carries and stores the messages once.
// SplitReply gives the reply of each queue. It needs feature.Safekeeping.
func (b *Batch) OfferToMany(request RequestID, queues []ID, terms Terms, messages []*message.Message) {
	b.add(OpOfferToMany, uint64(request), uint64(terms), uint64(len(queues)))
	for _, id := range queues {
		b.data = codec.AppendUint(b.data, uint64(id))
	}
	b.data = codec.AppendUint(b.data, uint64(len(messages)))
	for _, m := range messages {
		b.addMessage(m)
	}
}

// JoinReplies makes the reply to an OfferToMany.
func JoinReplies(replies []Reply) Reply {
	return Reply{Data: codec.Encode(func(c *codec.Coder) { codeReplies(c, &replies) })}
}

// SplitReply undoes JoinReplies for so many queues.
func SplitReply(joined Reply, queues int) (replies []Reply, err error) {
	c := codec.Decoder(joined.Data)
	codeReplies(c, &replies)
	c.Require(len(replies) == queues)
	return replies, c.In.Err()
}

func codeReplies(c *codec.Coder, replies *[]Reply) {
	codec.List(c, replies, func(r *Reply) { r.code(c) })
}
