package amqp

import (
	"cmp"
	"fmt"
	"strconv"
	"unicode/utf8"
)

// ReplyCode says why a channel or connection closes, or a message is returned.
type ReplyCode uint16

// The reply codes. Those up to 406, except 320 and 402, close only a channel.
const (
	ReplySuccess       ReplyCode = 200
	ContentTooLarge    ReplyCode = 311
	NoRoute            ReplyCode = 312
	NoConsumers        ReplyCode = 313
	ConnectionForced   ReplyCode = 320
	InvalidPath        ReplyCode = 402
	AccessRefused      ReplyCode = 403
	NotFound           ReplyCode = 404
	ResourceLocked     ReplyCode = 405
	PreconditionFailed ReplyCode = 406
	FrameError         ReplyCode = 501
	SyntaxError        ReplyCode = 502
	CommandInvalid     ReplyCode = 503
	ChannelError       ReplyCode = 504
	UnexpectedFrame    ReplyCode = 505
	ResourceError      ReplyCode = 506
	NotAllowed         ReplyCode = 530
	NotImplemented     ReplyCode = 540
	InternalError      ReplyCode = 541
)

var replyNames = map[ReplyCode]string{
	ReplySuccess:       "REPLY_SUCCESS",
	ContentTooLarge:    "CONTENT_TOO_LARGE",
	NoRoute:            "NO_ROUTE",
	NoConsumers:        "NO_CONSUMERS",
	ConnectionForced:   "CONNECTION_FORCED",
	InvalidPath:        "INVALID_PATH",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	SyntaxError:        "SYNTAX_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	ResourceError:      "RESOURCE_ERROR",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

// String returns the name that starts a reply text, such as NOT_FOUND.
func (c ReplyCode) String() string { return cmp.Or(replyNames[c], strconv.Itoa(int(c))) }

// Error is a refusal that the client will see.
type Error struct {
	Code  ReplyCode
	Cause MethodID // The method at fault, or 0.
	Text  string   // The detail, without the code's name.
}

// Errorf returns an Error whose cause is left for the channel to fill in.
func Errorf(code ReplyCode, format string, args ...any) *Error {
	return &Error{Code: code, Text: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Code.String() + " - " + e.Text }

// ClosesConnection reports whether closing only the channel is not enough.
func (e *Error) ClosesConnection() bool {
	return e.Code >= FrameError || e.Code == ConnectionForced || e.Code == InvalidPath
}

// ReplyText is the error as a close frame carries it: at most 255 bytes, cut
// between characters and then ending in "...".
func (e *Error) ReplyText() string {
	text := e.Error()
	if len(text) <= MaxShortString {
		return text
	}
	end := MaxShortString - len("...")
	for back := 1; back < utf8.UTFMax && !utf8.RuneStart(text[end]); back++ {
		end--
	}
	return text[:end] + "..."
}
