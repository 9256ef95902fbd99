package handler

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"sluice.example/sluice/consumer"
)

// A JSONMessage is a message as subprocesses, batches and listings show it.
type JSONMessage struct {
	ID        int64  `json:"id"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Timestamp int64  `json:"timestamp"`
	Attempt   int    `json:"attempt"`
	jsonPair
	Headers []jsonPair `json:"headers"`
	Replay  bool       `json:"replay,omitzero"`
}

// A jsonPair has each half as a string, as null, or else in base64.
type jsonPair struct {
	Key         any    `json:"key,omitempty"`
	KeyBase64   []byte `json:"key_base64,omitempty"`
	Value       any    `json:"value,omitempty"`
	ValueBase64 []byte `json:"value_base64,omitempty"`
}

type utf8Text []byte

func (t utf8Text) MarshalText() ([]byte, error) { return t, nil }

func newJSONPair(key, value []byte) (p jsonPair) {
	p.Key, p.KeyBase64 = textOrBinary(key)
	p.Value, p.ValueBase64 = textOrBinary(value)
	return p
}

func textOrBinary(b []byte) (text any, binary []byte) {
	switch {
	case b == nil:
		return (*string)(nil), nil
	case utf8.Valid(b):
		return utf8Text(b), nil
	}
	return nil, b
}

// NewJSONMessage returns m, ready for encoding/json.
func NewJSONMessage(id int64, m *consumer.Message) JSONMessage {
	j := JSONMessage{
		ID: id, Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Timestamp: m.Timestamp.UnixMilli(),
		Attempt: m.Attempt, jsonPair: newJSONPair(m.Key, m.Value), Headers: make([]jsonPair, len(m.Headers)), Replay: m.Replay,
	}
	for i, h := range m.Headers {
		j.Headers[i] = newJSONPair([]byte(h.Key), h.Value)
	}
	return j
}

// numbered gives a batch the ids from first on.
func numbered(first int64, batch []*consumer.Message) []JSONMessage {
	messages := make([]JSONMessage, len(batch))
	for i, m := range batch {
		messages[i] = NewJSONMessage(first+int64(i), m)
	}
	return messages
}

// encodeLine replaces the contents of buf with v and a newline.
func encodeLine(buf *bytes.Buffer, v any) error {
	buf.Reset()
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// An answer is a handler's word on a message or a batch.
type answer struct {
	ID         int64    `json:"id"`
	Status     string   `json:"status"`
	Error      string   `json:"error"`
	RetryAfter float64  `json:"retry_after"` // seconds
	Results    []answer `json:"results"`
}

func (a *answer) err() error {
	switch status := strings.ToLower(a.Status); status {
	case "ok":
		return nil
	case "fail", "reject", "unavailable":
		err := quoting([]byte(a.Error), "the handler answered %s", status)
		if status == "reject" {
			return consumer.Reject(err)
		} else if status == "unavailable" {
			return consumer.UnavailableFor(err, time.Duration(min(a.RetryAfter, 1e6)*float64(time.Second)))
		}
		return err
	default:
		return quoting([]byte(a.Status), "the handler's status is not ok, fail, reject or unavailable")
	}
}

var errUnanswered = errors.New("the handler's reply has no status for this message")

// outcomes matches answers to the batch that was numbered from first. Of two for
// one id, a success never wins.
func outcomes(answers []answer, first int64, size int) consumer.Outcomes {
	each := make(consumer.Outcomes, size)
	for i := range each {
		each[i] = errUnanswered
	}
	for _, a := range answers {
		if i := a.ID - first; i >= 0 && i < int64(size) && (each[i] == nil || errors.Is(each[i], errUnanswered)) {
			each[i] = a.err()
		}
	}
	return each
}
