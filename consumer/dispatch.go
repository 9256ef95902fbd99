package consumer

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"sluice.example/sluice/pool"
)

const never = time.Duration(math.MaxInt64)

// A dispatcher is the logic of one route: which job runs next, and what becomes of
// it. It has no goroutine, lock or clock. Its shell, the runner, sets now, tells it
// what happened and then calls dispatch.
//
// So dispatching is not one goroutine's job: whoever fetched or finished something
// does it. That is why a caller-run, which has a goroutine beside the pool's, can
// hold up new work while the pool is full and yet not once it has room.
type dispatcher struct {
	route  Route
	log    *zap.Logger
	pool   executor
	caller executor // of one worker
	// write starts a dead letter, which comes back through letterDone.
	write  func(*job, Reason, error)
	chance func() float64 // from 0 to 1, for jitter

	epoch  time.Time     // every Duration that names an instant counts from here
	now    time.Duration // always above 0
	wakeAt time.Duration // when dispatch must be called at the latest

	intake
	keys         keys
	ready        jobList
	backoffs     backoffs
	breaker      breaker
	limiter      *rate.Limiter // nil without a rate limit
	limitedUntil time.Duration // when it last let the route go on, or will
	tuner        *tuner        // nil unless adaptive

	forming    *task // has a worker reserved, and is gathering jobs
	room       int   // in the pool, as far as this dispatch knows; -1 before it has asked
	callerBusy bool
	tasks      []*task // all that exist
	spare      []*task
	strides    []*task       // submitted, and neither finished nor cut
	pace       time.Duration // the mean call of the handler, lately
	turnLength int           // a stride is quickest from one partition

	busy        int           // jobs in tasks and letters
	lastSuccess time.Duration // when the latest task that succeeded was started
	draining    bool
	cutShort    bool // a handler was cancelled or timed out in the drain
	meter       meter
}

func newDispatcher(route Route, log *zap.Logger, epoch time.Time, workers, caller executor) *dispatcher {
	d := &dispatcher{route: route, log: log, epoch: epoch, now: 1, pool: workers, caller: caller, chance: rand.Float64, keys: newKeys(), pace: slowPace}
	d.buffer, d.breaker.threshold = route.Buffer, route.Retry.Breaker
	d.setCapacity(route.Capacity)
	return d
}

// dispatch starts all that can start.
func (d *dispatcher) dispatch() {
	d.wakeAt, d.room = never, -1
	for !d.breaker.open && len(d.backoffs) > 0 && d.reached(d.backoffs[0].trouble.due) {
		d.ready.push(heap.Pop(&d.backoffs).(*job))
	}
	d.cutSlowStrides()
	for progressed := true; progressed; {
		progressed = d.step()
	}
	if t := d.forming; t != nil && (len(t.jobs) == t.limit || d.route.Handler != nil || d.reached(t.offered+d.route.Batch.Wait)) {
		d.submit()
	}
	d.review()
}

// reached reports whether an instant has come, and otherwise asks to be woken then.
func (d *dispatcher) reached(instant time.Duration) bool {
	if instant > d.now {
		d.wakeAt = min(d.wakeAt, instant)
	}
	return instant <= d.now
}

// step moves one job on, and reports whether there was one to move.
func (d *dispatcher) step() bool {
	first := d.ready.front
	if first != nil && first.partition().stopped {
		d.abandon(d.ready.pop())
		return true
	}
	if d.paused() {
		return false
	}
	// A job that has waited was judged when it came, and goes ahead of new ones.
	if first != nil && d.reserve(first) {
		d.forming.fresh = false
		d.seat(d.ready.pop())
		return true
	}
	if j := d.peek(); j != nil {
		return d.offer(j)
	}
	if first == nil && d.breaker.open && len(d.backoffs) > 0 { // nothing untried is left to probe with
		d.ready.push(heap.Pop(&d.backoffs).(*job))
		return true
	}
	return false
}

func (d *dispatcher) paused() bool {
	return d.draining ||
		d.breaker.open && (d.breaker.probing || !d.reached(d.breaker.nextProbe)) ||
		!d.withinRate()
}

// offer puts a new job to the policy, which judges it this once.
func (d *dispatcher) offer(j *job) bool {
	last := d.keys.last(j)
	if d.sheds() && d.full() && d.shed(j, last) {
		return true
	}
	var seated bool
	switch t := d.forming; {
	case last != nil: // it joins the job before if that is still in a forming batch, or else waits
		seated = t != nil && last.task == t && len(t.jobs) < t.limit
	case d.reserve(j):
		seated = true
	default:
		return false
	}
	d.take(j, d.turnLength)
	d.keys.enter(j)
	if seated {
		d.seat(j)
	}
	return true
}

// reserve sees to it that a task is forming that j can join, if a worker can be had.
func (d *dispatcher) reserve(j *job) bool {
	limit := d.route.Batch.Size
	if d.breaker.open {
		limit = 1
	} else if j.trouble != nil && j.trouble.batchLimit > 0 {
		limit = j.trouble.batchLimit
	}
	if t := d.forming; t != nil {
		if len(t.jobs) < t.limit && (t.limit == limit || d.route.Handler != nil) {
			return true
		}
		if !d.submit() {
			return false
		}
	}
	if d.turnLength = 1; d.route.Handler != nil && !d.breaker.open {
		limit = d.strideLimit()
		if d.turnLength = limit; limit > 1 && len(d.strides) >= stridesAtOnce {
			return false
		}
	}
	if d.room < 0 {
		d.room = d.pool.Room()
	}
	if d.room == 0 && (d.callerBusy || d.route.Policy != pool.CallerRuns) {
		return false
	}
	t := d.newTask()
	t.limit, t.offered, t.fresh = limit, d.now, true
	t.callerRun, t.probe = d.room == 0, d.breaker.open
	d.callerBusy = d.callerBusy || t.callerRun
	d.forming = t
	return true
}

// seat adds a job to the forming task, with as many behind it as fit.
func (d *dispatcher) seat(j *job) {
	t := d.forming
	for {
		t.jobs = append(t.jobs, j)
		j.task = t
		d.addBusy(j.partition(), 1)
		if d.limiter != nil {
			d.limiter.ReserveN(d.epoch.Add(d.now), 1)
		}
		if len(t.jobs) == t.limit {
			d.submit()
			return
		}
		if j = j.behind; j == nil || j.partition().stopped || !d.withinRate() {
			return
		}
	}
}

// submit hands the forming task over. It fails only if the pool has shrunk.
func (d *dispatcher) submit() bool {
	t, to := d.forming, d.pool
	if t.callerRun {
		to = d.caller
	}
	if t.memory, t.calls = t.jobs, 1; !to.TrySubmit(t) {
		return false
	}
	if t.callerRun {
		d.meter.callerRuns++
	} else if d.room > 0 {
		d.room--
	}
	if len(t.jobs) > 1 && d.route.Handler != nil {
		d.strides = append(d.strides, t)
		d.reached(d.now + strideCut)
	}
	if t.probe {
		d.breaker.probing, d.breaker.nextProbe = true, d.now+probeInterval
	}
	t.offered, d.forming = d.now, nil
	return true
}
