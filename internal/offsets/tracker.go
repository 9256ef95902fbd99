// Package offsets tracks which offsets of a partition are done, and writes that
// as a commit. It does no I/O and takes no locks.
package offsets

import (
	"slices"
	"time"
)

// NoEpoch stands for an unknown leader epoch.
const NoEpoch = -1

// A Range holds the offsets From <= offset < To.
type Range struct{ From, To int64 }

// An Entry is one pending offset. The caller provides its memory, so that
// tracking allocates nothing, and must not copy it while it is pending.
type Entry struct {
	Since time.Duration // for the caller to set, on a clock of its own

	prev, next *Entry // both nil unless pending
	offset     int64
	epoch      int32
}

// A Verdict says what to do with the next message of a partition.
type Verdict int

const (
	// Admit means that it may run.
	Admit Verdict = iota
	// Skip means that an earlier owner finished it.
	Skip
	// Wait means that the commit metadata might overflow until an entry is done.
	Wait
)

// A Tracker follows one partition. Offsets are admitted in ascending order and
// finish in any.
type Tracker struct {
	pending Entry // sentinel of a circular list, ascending
	count   int64 // entries in that list
	next    int64 // every offset below is done or pending
	epoch   int32 // leader epoch of the last record below next

	inherited []Range // done by an earlier owner; each ends above next
	start     Commit  // what was inherited, without its ranges
}

// NewTracker resumes from a commit.
func NewTracker(start Commit) *Tracker {
	t := &Tracker{next: start.Offset, epoch: start.Epoch, inherited: slices.Clone(start.Done), start: start}
	t.start.Done = nil
	t.pending.prev, t.pending.next = &t.pending, &t.pending
	return t
}

// Advance declares that no message is left to admit below offset. Those never
// admitted count as done: they were compacted, aborted or markers.
func (t *Tracker) Advance(offset int64, epoch int32) {
	if offset <= t.next {
		return
	}
	t.next, t.epoch = offset, epoch
	for len(t.inherited) > 0 && t.inherited[0].To <= offset {
		t.inherited = t.inherited[1:]
	}
}

// Judge gives the verdict on the next message. It never says Wait while nothing
// is pending, nor for a hole between inherited ranges.
func (t *Tracker) Judge(offset int64) Verdict {
	for _, done := range t.inherited {
		if offset < done.From {
			return Admit
		}
		if offset < done.To {
			return Skip
		}
	}
	if t.count > 0 && !alwaysFits(t.count+1, offset+1-t.pending.next.offset) {
		return Wait
	}
	return Admit
}

// Add makes an admitted offset pending.
func (t *Tracker) Add(e *Entry, offset int64, epoch int32) {
	last := t.pending.prev
	*e = Entry{prev: last, next: &t.pending, offset: offset, epoch: epoch}
	last.next, t.pending.prev = e, e
	t.count++
	t.Advance(offset+1, epoch)
}

// Done ends a pending offset. It ignores an entry that Rewind has forgotten.
func (t *Tracker) Done(e *Entry) {
	if e.next == nil {
		return
	}
	e.prev.next, e.next.prev = e.next, e.prev
	e.prev, e.next = nil, nil
	t.count--
}

// Rewind forgets all from offset on, because the log now holds other records there.
func (t *Tracker) Rewind(offset int64, epoch int32, topicID uint32) {
	for t.count > 0 && t.pending.prev.offset >= offset {
		t.Done(t.pending.prev)
	}
	t.inherited = slices.DeleteFunc(t.inherited, func(r Range) bool { return max(r.From, t.next) >= offset })
	if n := len(t.inherited); n > 0 {
		t.inherited[n-1].To = min(t.inherited[n-1].To, offset)
	}
	if offset <= t.next {
		t.next, t.epoch = offset, epoch
	}
	t.start.DoneEpoch, t.start.TopicID = epoch, topicID
}

// Lowest returns the lowest offset that is not known to be done.
func (t *Tracker) Lowest() int64 {
	switch {
	case t.count > 0:
		return t.pending.next.offset
	case len(t.inherited) > 0 && t.inherited[0].From <= t.next:
		return t.inherited[0].To
	}
	return t.next
}

// Oldest returns the entry of the lowest pending offset, or nil.
func (t *Tracker) Oldest() *Entry {
	if t.count == 0 {
		return nil
	}
	return t.pending.next
}

// Commit returns the progress so far.
func (t *Tracker) Commit() Commit {
	c := t.start
	c.Offset, c.Epoch, c.DoneEpoch = t.Lowest(), t.epoch, max(t.epoch, t.start.DoneEpoch)
	if t.count > 0 {
		c.Epoch = t.pending.next.epoch
	}
	for e := t.pending.next; e != &t.pending; e = e.next {
		to := t.next
		if e.next != &t.pending {
			to = e.next.offset
		}
		c.addDone(e.offset+1, to)
	}
	for _, done := range t.inherited {
		c.addDone(max(done.From, t.next, c.Offset), done.To)
	}
	return c
}
