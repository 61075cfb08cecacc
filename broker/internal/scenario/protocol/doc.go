// Package protocol holds the tests of AMQP 0-9-1 as clients see it: methods,
// errors, bad input and flow control.
package protocol
