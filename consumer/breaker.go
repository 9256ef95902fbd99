package consumer

import "time"

const (
	probeInterval = 100 * time.Millisecond
	// patience is how long a route or a message may be held up at no cost in attempts.
	patience = 10 * time.Minute
)

// A breaker tells an outage from a bad message: in an outage, different messages
// fail and none succeeds.
type breaker struct {
	threshold int // 0 never opens

	run      uint64 // names the current run of failures; a success starts the next
	failures int    // different messages in that run

	open      bool
	openedAt  time.Duration
	probing   bool
	nextProbe time.Duration
}

// fail counts a failure, unless lastRun shows that the same message is already
// counted. It reports whether that opened the breaker.
func (b *breaker) fail(lastRun *uint64, now time.Duration) (opened bool) {
	if *lastRun != b.run+1 { // so that the zero value names no run
		*lastRun = b.run + 1
		b.failures++
	}
	if b.open || b.threshold == 0 || b.failures < b.threshold {
		return false
	}
	b.open, b.openedAt, b.nextProbe = true, now, now+probeInterval
	return true
}

// succeed reports whether it closed the breaker.
func (b *breaker) succeed() (closed bool) {
	closed = b.open
	b.run++
	b.failures, b.open = 0, false
	return closed
}

// isolates reports whether a message that last failed in lastRun is failing on its
// own: something has succeeded since, or nothing else has failed.
func (b *breaker) isolates(lastRun uint64) bool {
	return !b.open && (lastRun != b.run+1 || b.failures == 1)
}

// excuses reports whether a failure now is blamed on the outage.
func (b *breaker) excuses(now time.Duration) bool {
	return b.open && now-b.openedAt < patience
}
