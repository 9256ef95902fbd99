package consumer

import (
	"math/bits"
	"time"
)

// A meter counts under the route's lock, which its callers hold anyway.
type meter struct {
	handled, discarded, retries, callerRuns, expired uint64

	letters             map[Reason]uint64
	unwritten           int
	duration, queueWait Histogram
}

func (m *meter) countLetter(reason Reason) {
	if m.letters == nil {
		m.letters = map[Reason]uint64{}
	}
	m.letters[reason]++
}

// A Histogram counts durations in buckets that double: Counts[i] is those up to
// [Histogram.Bound](i) and above the bound before. The last has no bound.
type Histogram struct {
	Counts  [25]uint64 `json:"counts"`
	Seconds float64    `json:"seconds"` // their sum
}

const firstBound = 250 * time.Microsecond

// Bound returns the upper bound of a bucket.
func (*Histogram) Bound(i int) time.Duration { return firstBound << i }

// Total returns the count of all buckets.
func (h *Histogram) Total() (total uint64) {
	for _, n := range h.Counts {
		total += n
	}
	return total
}

func (h *Histogram) observe(d time.Duration, times int) {
	d = max(d, 1)
	h.Counts[min(bits.Len64(uint64((d-1)/firstBound)), len(h.Counts)-1)] += uint64(times)
	h.Seconds += float64(d) * 1e-9 * float64(times)
}
