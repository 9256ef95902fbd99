package consumer

import (
	"container/heap"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"sluice.example/sluice/internal/retry"
	"sluice.example/sluice/internal/wake"
)

// settle acts on the result of a task. If its context was cancelled, only a
// success counts: any error may be the cancellation's doing.
func (d *dispatcher) settle(t *task, cancelled bool) {
	started := time.Duration(t.started.Load())
	wasOpen, handled := d.breaker.open, d.meter.handled
	if len(t.jobs) > 1 && d.route.Handler != nil {
		d.cut(t)
	}
	d.meter.queueWait.observe(started-t.offered, t.calls)
	d.meter.duration.observe(t.took/time.Duration(t.calls), t.calls)
	d.notePace(t.calls, t.took)

	if t.err == nil {
		for _, j := range t.jobs {
			d.judge(j, verdict{}, started)
		}
	} else {
		d.cutShort = d.cutShort || d.draining && (cancelled || t.took >= d.route.Timeout)
		d.settleError(t, started, cancelled)
	}
	if d.tuner != nil && !wasOpen {
		d.tune(started, int(d.meter.handled-handled))
	}
	d.retire(t)

	if d.breaker.open && !wasOpen {
		d.recall(anyTask)
		d.setAsideTried()
	}
}

// setAsideTried leaves only untried jobs ready, so that they are the first probes.
func (d *dispatcher) setAsideTried() {
	all := d.ready
	for d.ready = (jobList{}); all.front != nil; {
		if j := all.pop(); j.trouble != nil && j.trouble.tries > 0 && !j.partition().stopped {
			heap.Push(&d.backoffs, j) // it is due already
		} else {
			d.ready.push(j)
		}
	}
}

func (d *dispatcher) settleError(t *task, started time.Duration, cancelled bool) {
	each, itemised := errors.AsType[Outcomes](t.err)
	whole := classify(t.err)
	if itemised && len(each) != len(t.jobs) {
		itemised, whole = false, classify(fmt.Errorf("the handler gave %d outcomes for %d messages", len(each), len(t.jobs)))
	}
	if !itemised && !cancelled && len(t.jobs) > 1 && whole.outcome != unavailable {
		d.split(t, whole)
		return
	}
	for i, j := range t.jobs {
		v := whole
		if itemised {
			v = classify(each[i])
		}
		if j.skipped || cancelled && v.outcome != ok {
			skipBehind(j)
			d.putBack(j)
		} else {
			d.judge(j, v, started)
		}
	}
}

// skipBehind voids the result of the next job of j's key, if that is in the same task.
func skipBehind(j *job) {
	if j.behind != nil && j.behind.task == j.task {
		j.behind.skipped = true
	}
}

// split sends the jobs of a failed batch round again in batches of half the size.
func (d *dispatcher) split(t *task, v verdict) {
	for _, j := range t.jobs {
		j.troubled().batchLimit = (len(t.jobs) + 1) / 2
		d.putBack(j)
	}
	d.countFailure(new(uint64), v)
}

func (d *dispatcher) judge(j *job, v verdict, started time.Duration) {
	if v.outcome == failed || v.outcome == unavailable {
		skipBehind(j)
		d.unseat(j)
		d.fail(j, v)
		return
	}
	d.unseat(j)
	if d.breaker.succeed() {
		d.log.Info("the handler works again; resuming the route")
		d.backoffs.release(&d.ready, func(j *job) bool { return j.trouble.waiving })
	}
	d.lastSuccess = max(d.lastSuccess, started)
	d.passKey(j)
	if v.outcome == rejected {
		j.troubled().spent++
		d.deadLetter(j, ReasonInvalid, v.error)
		return
	}
	d.meter.handled++
	d.done(j)
}

func (d *dispatcher) fail(j *job, v verdict) {
	if d.draining || j.partition().stopped {
		d.abandon(j)
		return
	}
	t := j.troubled()
	spends := d.blames(t, v)
	d.countFailure(&t.breakerRun, v)
	if spends {
		if t.spent++; t.spent == d.route.Retry.Attempts {
			d.passKey(j)
			d.deadLetter(j, ReasonExhausted, v.error)
			return
		}
	}
	t.tries++
	t.due = d.now + max(v.wait, retry.Backoff(t.tries, d.route.Retry.Backoff, d.route.Retry.MaxBackoff, d.chance()))
	t.waiving = !spends && v.wait <= 0
	heap.Push(&d.backoffs, j)
	d.meter.retries++
	if !d.breaker.open {
		d.logJob("the handler did not succeed; the message will be tried again", j, v.error)
	}
}

// blames reports whether a failure spends an attempt of the message.
func (d *dispatcher) blames(t *trouble, v verdict) bool {
	if v.outcome == failed || v.throttled {
		t.unavailableSince = 0
		return v.outcome == failed && !d.breaker.excuses(d.now)
	}
	if t.unavailableSince == 0 {
		t.unavailableSince = d.now
	}
	return d.now-t.unavailableSince >= patience && d.lastSuccess > t.unavailableSince && d.breaker.isolates(t.breakerRun)
}

func (d *dispatcher) countFailure(lastRun *uint64, v verdict) {
	if d.draining {
		return
	}
	if d.breaker.fail(lastRun, d.now) {
		d.log.Error("the handler keeps failing; pausing the route and probing it",
			zap.Int("failures_in_a_row", d.breaker.failures), zap.String("error", loggable(v.error)))
	}
	d.breaker.nextProbe = max(d.breaker.nextProbe, d.now+v.wait)
}

// passKey lets the next job of j's key have its turn.
func (d *dispatcher) passKey(j *job) {
	if next := d.keys.leave(j); next != nil && next.task == nil {
		d.ready.push(next)
	}
}

// abandon lets go of a job that stays pending, for the partition's next owner.
func (d *dispatcher) abandon(j *job) {
	d.passKey(j)
	d.free(j.block, 1)
}

func (d *dispatcher) discard(j *job) {
	d.meter.discarded++
	d.logJob("discarding a message", j, errPoolFull)
	d.done(j)
}

func (d *dispatcher) deadLetter(j *job, reason Reason, err error) {
	d.addBusy(j.partition(), 1)
	d.meter.unwritten++
	d.logJob("giving up on a message; it becomes a dead letter", j, err)
	d.write(j, reason, err)
}

func (d *dispatcher) letterDone(j *job, reason Reason, stored bool) {
	d.meter.unwritten--
	if stored {
		d.meter.countLetter(reason)
		d.done(j)
	} else {
		d.free(j.block, 1)
	}
	d.addBusy(j.partition(), -1)
}

func (d *dispatcher) addBusy(p *partition, n int) {
	d.busy += n
	if p.busy += n; p.stopped && p.busy == 0 {
		wake.Up(p.quiet)
	}
}

// stop ends the work on a partition, but for what is running or being written.
func (d *dispatcher) stop(p *partition, quiet chan<- struct{}) {
	p.quiet = quiet
	d.remove(p)
	if p.busy > 0 {
		d.recall(func(t *task) bool { return t.holds(p) })
	}
	d.backoffs.release(&d.ready, func(j *job) bool { return j.partition() == p })
	d.addBusy(p, 0)
}

// drain stops offering. What the pool has accepted goes on.
func (d *dispatcher) drain() {
	d.draining = true
	forming := d.forming
	d.recall(func(t *task) bool { return t == forming })
}

func (d *dispatcher) logJob(what string, j *job, err error) {
	entry := d.log.Check(zap.WarnLevel, what)
	if entry == nil {
		return
	}
	text := loggable(err)
	if d.log.Core().Enabled(zap.DebugLevel) {
		d.log.Debug("the handler's full error", zap.Int64("offset", j.Offset), zap.Error(err))
	}
	entry.Write(zap.String("topic", j.Topic), zap.Int32("partition", j.Partition), zap.Int64("offset", j.Offset), zap.String("error", text))
}
