package consumer

import (
	"errors"
	"fmt"
	"time"
)

type outcome int

const (
	ok outcome = iota
	failed
	rejected
	unavailable
)

// A verdict is an error that says which outcome it stands for.
type verdict struct {
	error
	outcome   outcome
	wait      time.Duration
	throttled bool
}

func (v *verdict) Unwrap() error { return v.error }

func mark(err error, v verdict) error {
	if v.error = err; err == nil {
		v.error = errors.New("no cause given")
	}
	return &v
}

// Reject marks a message as one that can never succeed. It becomes a dead letter at once.
func Reject(err error) error { return mark(err, verdict{outcome: rejected}) }

// Unavailable marks a failure that is not the message's fault, such as a database
// that is down. It is tried again and spends no attempt.
func Unavailable(err error) error { return UnavailableFor(err, 0) }

// UnavailableFor is [Unavailable] with the least time to wait, up to ten minutes.
func UnavailableFor(err error, wait time.Duration) error {
	return mark(err, verdict{outcome: unavailable, wait: min(wait, patience)})
}

// Throttled is [UnavailableFor] for a rate limit. However long it lasts, and even
// if it strikes one message alone, it never counts as that message failing.
func Throttled(err error, wait time.Duration) error {
	return mark(err, verdict{outcome: unavailable, wait: min(wait, patience), throttled: true})
}

func classify(err error) verdict {
	if err == nil {
		return verdict{}
	}
	v := verdict{outcome: failed}
	if marked, found := errors.AsType[*verdict](err); found {
		v = *marked
	}
	v.error = err
	return v
}

// Outcomes is what a [BatchHandler] returns to judge each message: one error, or
// nil, for each, in the order of the batch.
type Outcomes []error //nolint:errname // most of them are usually nil

func (o Outcomes) Error() string {
	return fmt.Sprintf("outcomes of %d messages: %v", len(o), errors.Join(o...))
}

// loggable returns the text of err that is safe above debug level. An error that
// quotes a handler's reply, which may quote the message, offers a summary.
func loggable(err error) string {
	var quoting interface{ Summary() string }
	if errors.As(err, &quoting) {
		return quoting.Summary()
	}
	return err.Error()
}
