// Package amqp is the AMQP 0-9-1 wire format as RabbitMQ speaks it: frames,
// methods, field tables, message properties and protocol errors.
//
// It does no I/O. Decoders check all of their input and never allocate what it
// only claims. Encoders append to a slice. Types that borrow their input rather
// than copy it say so.
package amqp
