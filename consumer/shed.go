package consumer

import (
	"errors"
	"time"

	"sluice.example/sluice/pool"
)

var errPoolFull = errors.New("the pool was full")

// sheds reports whether a full pool may cost a new message its turn.
func (d *dispatcher) sheds() bool {
	return !d.breaker.open && d.route.Policy != pool.Block && (d.route.Policy != pool.CallerRuns || d.route.AbortAfter > 0)
}

// full asks the pool afresh, because a message's fate hangs on the answer.
func (d *dispatcher) full() bool {
	if d.room <= 0 {
		d.room = d.pool.Room()
	}
	return d.room == 0 && d.forming == nil
}

// shed applies a policy that gives messages up, and reports whether one went.
func (d *dispatcher) shed(j, last *job) bool {
	switch d.route.Policy {
	case pool.CallerRuns:
		if !d.reached(d.bornAt(j) + d.route.AbortAfter) {
			return false
		}
		fallthrough
	case pool.Abort:
		d.take(j, 1)
		d.deadLetter(j, ReasonRejected, errPoolFull)
		return true
	case pool.DiscardOldest:
		if last != nil {
			return false // it needs no room yet
		}
		if d.route.Pool.Queue > 0 && d.evict() {
			return true
		}
	}
	d.take(j, 1)
	d.discard(j)
	return true
}

// bornAt is a record's timestamp, within reason, or its arrival if it has none.
func (d *dispatcher) bornAt(j *job) time.Duration {
	if j.Timestamp.UnixMilli() < 0 {
		return j.block.arrived
	}
	return min(j.Timestamp.Sub(d.epoch), j.block.arrived)
}

func (d *dispatcher) evict() bool {
	evicted := d.pool.Remove(1, func(t *task) bool { return t.fresh })
	for _, t := range evicted {
		for _, j := range t.jobs {
			d.unseat(j)
			d.passKey(j)
			d.discard(j)
		}
		d.retire(t)
	}
	d.room = -1
	return len(evicted) > 0
}
