package dlq

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"sluice.example/sluice/consumer"
)

func headers(pairs ...string) (list []consumer.Header) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, consumer.Header{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return list
}

// These headers are stored in users' topics, and must be readable for good.
var goldenV1 = headers(
	"trace", "abc", "sluice.error", "the message's own",
	"sluice.version", "1", "sluice.topic", "orders", "sluice.partition", "3", "sluice.offset", "42", "sluice.timestamp", "1700000000123",
	"sluice.group", "billing", "sluice.route", "default", "sluice.reason", "exhausted", "sluice.attempts", "6", "sluice.error", "HTTP 500: boom")

var goldenLetter = consumer.Letter{
	Message: &consumer.Message{
		Topic: "orders", Partition: 3, Offset: 42, Timestamp: time.UnixMilli(1700000000123), Replay: true, Key: []byte("k"), Headers: goldenV1[:2],
	},
	Group: "billing", Route: "default", Reason: consumer.ReasonExhausted, Attempts: 6, Err: errors.New("HTTP 500: boom"),
}

func stored(letter consumer.Letter) *consumer.Message {
	record := new(encoder).encode(&letter, time.Now())
	m := &consumer.Message{Topic: "billing.dlq", Offset: 7, Key: record.Key, Value: record.Value}
	for _, h := range record.Headers {
		m.Headers = append(m.Headers, consumer.Header{Key: string(h.Key), Value: h.Value})
	}
	return m
}

func TestGoldenLetter(t *testing.T) {
	if got := stored(goldenLetter).Headers; !reflect.DeepEqual(got, goldenV1) {
		t.Errorf("wrote %q", got)
	}
	if got, err := Parse(&consumer.Message{Key: []byte("k"), Headers: goldenV1}); err != nil || !reflect.DeepEqual(got, goldenLetter) {
		t.Errorf("read %+v, error %v", got, err)
	}
	if _, err := Parse(&consumer.Message{Headers: goldenV1[3:]}); !errors.Is(err, ErrNotALetter) {
		t.Errorf("without its version: %v", err)
	}
}

func TestLetterThatFailsAgainKeepsItsOrigin(t *testing.T) {
	again, err := Parse(stored(consumer.Letter{Message: stored(goldenLetter), Reason: consumer.ReasonInvalid, Err: errors.New("\xff" + strings.Repeat("é", 2000))}))
	if err != nil || !reflect.DeepEqual(again.Message, goldenLetter.Message) || again.Reason != consumer.ReasonInvalid {
		t.Fatalf("%+v, error %v", again, err)
	}
	if text := again.Err.Error(); len(text) != maxErrorBytes-1 || !utf8.ValidString(text) {
		t.Errorf("the error has %d bytes", len(text))
	}
}
