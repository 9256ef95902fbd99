package handler

import (
	"strconv"
	"strings"

	"sluice.example/sluice/consumer"
)

// The fields that describe a message, as HTTP headers. A subprocess gets the same
// as variables.
const (
	topicField     = "Kafka-Topic"
	partitionField = "Kafka-Partition"
	offsetField    = "Kafka-Offset"
	timestampField = "Kafka-Timestamp"
	attemptField   = "Kafka-Attempt"
	keyField       = "Kafka-Key"
	tombstoneField = "Kafka-Tombstone"
	replayField    = "Kafka-Replay"
	headerPrefix   = "Kafka-Header-"
)

// A describer lists a message's fields, reusing its memory.
type describer struct{ name, value []byte }

// describe calls add with each field. Both arguments are plain ASCII, and valid
// only during the call.
func (d *describer) describe(m *consumer.Message, add func(name, value []byte)) {
	field := func(name string, value []byte) {
		d.name, d.value = append(d.name[:0], name...), value
		add(d.name, d.value)
	}
	field(topicField, escapeValue(d.value[:0], m.Topic))
	field(partitionField, strconv.AppendInt(d.value[:0], int64(m.Partition), 10))
	field(offsetField, strconv.AppendInt(d.value[:0], m.Offset, 10))
	field(timestampField, strconv.AppendInt(d.value[:0], m.Timestamp.UnixMilli(), 10))
	field(attemptField, strconv.AppendInt(d.value[:0], int64(m.Attempt), 10))
	if m.Key != nil {
		field(keyField, escapeValue(d.value[:0], m.Key))
	}
	if m.Value == nil {
		field(tombstoneField, append(d.value[:0], "true"...))
	}
	if m.Replay {
		field(replayField, append(d.value[:0], "true"...))
	}
	for _, h := range m.Headers {
		d.name, d.value = escapeName(append(d.name[:0], headerPrefix...), h.Key), escapeValue(d.value[:0], h.Value)
		add(d.name, d.value)
	}
}

// escapeValue percent-encodes all but visible ASCII and inner spaces, since HTTP
// would refuse, trim or reinterpret the rest.
func escapeValue[T string | []byte](dst []byte, value T) []byte {
	for i := range len(value) {
		c := value[i]
		dst = appendEscaped(dst, c, c > ' ' && c <= '~' || c == ' ' && i > 0 && i < len(value)-1)
	}
	return dst
}

// escapeName percent-encodes all but the token characters of RFC 9110.
func escapeName(dst []byte, name string) []byte {
	for _, c := range []byte(name) {
		dst = appendEscaped(dst, c, isAlphanumeric(c) || strings.IndexByte("-_.!#$&'*+^`|~", c) >= 0)
	}
	return dst
}

func isAlphanumeric(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9'
}

func appendEscaped(dst []byte, c byte, safe bool) []byte {
	if safe && c != '%' {
		return append(dst, c)
	}
	const hex = "0123456789ABCDEF"
	return append(dst, '%', hex[c>>4], hex[c&0xf])
}

// header returns the last record header of a name, in any case, if HTTP can carry
// it as it is.
func header(m *consumer.Message, name string) (value []byte) {
	for _, h := range m.Headers {
		if strings.EqualFold(h.Key, name) {
			value = h.Value
		}
	}
	for _, c := range value {
		if c < ' ' || c > '~' {
			return nil
		}
	}
	return value
}
