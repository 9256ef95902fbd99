package dlq

import (
	"strings"
	"time"

	"sluice.example/sluice/consumer"
)

// A Filter picks letters. A zero field picks all.
type Filter struct {
	Since, Until time.Time // when it failed: from Since, and before Until
	Reason       consumer.Reason
	Route        string
	Error        string // a part of the error's text, in any case
}

// An Entry is a letter as it stands in its topic.
type Entry struct {
	consumer.Letter
	FailedAt  time.Time
	Partition int32 // of the dead-letter topic
	Offset    int64
}

func parseEntry(record *consumer.Message) (Entry, error) {
	letter, err := Parse(record)
	return Entry{letter, record.Timestamp, record.Partition, record.Offset}, err
}

func (f *Filter) picks(e *Entry) bool {
	return (f.Since.IsZero() || !e.FailedAt.Before(f.Since.Truncate(time.Millisecond))) &&
		(f.Until.IsZero() || e.FailedAt.Before(f.Until)) &&
		(f.Reason == "" || e.Reason == f.Reason) &&
		(f.Route == "" || e.Route == f.Route) &&
		(f.Error == "" || strings.Contains(strings.ToLower(e.Err.Error()), strings.ToLower(f.Error)))
}
