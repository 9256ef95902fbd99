package consumer

import (
	"math"
	"runtime"
	"slices"
	"time"
)

// A stride is a task of several jobs for a handler that takes one at a time. When a
// handler needs only microseconds, handing each message to a worker costs more than
// working it, so a worker is given a few and calls the handler for each in turn.
//
// One slow call must not hold up the rest, so a stride that lasts too long is cut:
// what it has finished is settled, and what it has not begun goes back.
const (
	quickHandler = 10 * time.Microsecond // the mean call, below which strides are used
	strideLength = 100 * time.Microsecond
	strideJobs   = 128
	strideCut    = 2 * time.Millisecond

	// paceWeight is how many calls the mean remembers, and slowPace where it starts.
	paceWeight = 256
	slowPace   = 10 * quickHandler
)

// stridesAtOnce is enough to keep every CPU busy. More would only hold keys.
var stridesAtOnce = runtime.GOMAXPROCS(0)

// strideLimit returns how many jobs the next task of a plain handler may have. Under
// a policy that sheds it is one, because the size of the queue then decides fates.
func (d *dispatcher) strideLimit() int {
	if d.pace >= quickHandler || d.sheds() || d.tuner != nil {
		return 1
	}
	return int(min(strideLength/max(d.pace, 1), strideJobs))
}

func (d *dispatcher) notePace(calls int, took time.Duration) {
	d.pace += (took - time.Duration(calls)*d.pace) / paceWeight
}

// run calls handle for each job, until one fails or the stride is cut.
func (t *task) run(handle func(*job) error) error {
	jobs := t.jobs // a cut changes t.jobs, but only once begun is above 0
	for i, j := range jobs {
		if len(jobs) > 1 && !t.begun.CompareAndSwap(int32(i), int32(i)+1) {
			break
		}
		if err := handle(j); err != nil {
			return err
		}
	}
	return nil
}

// cut makes a stride a plain task of the job that it began last, if it has begun.
// Those before that job have succeeded.
func (d *dispatcher) cut(t *task) {
	if t.begun.Load() == 0 {
		return
	}
	current, started := int(t.begun.Swap(math.MaxInt32))-1, time.Duration(t.started.Load())
	for _, j := range t.jobs[:current] {
		d.judge(j, verdict{}, started)
	}
	for _, j := range t.jobs[current+1:] {
		d.putBack(j)
	}
	t.jobs, t.calls = t.jobs[current:current+1], current+1
	d.dropStride(t)
}

func (d *dispatcher) dropStride(t *task) {
	if i := slices.Index(d.strides, t); i >= 0 {
		d.strides = slices.Delete(d.strides, i, i+1)
	}
}

// cutSlowStrides also goes back to plain tasks for a while. That frees a stride's
// place even if it has not begun, as when every worker is held by a slow call.
func (d *dispatcher) cutSlowStrides() {
	for _, t := range slices.Backward(d.strides) { // which shrinks
		if d.reached(t.offered + strideCut) {
			d.pace = max(d.pace, slowPace)
			d.recall(func(other *task) bool { return other == t })
			if slices.Contains(d.strides, t) { // its worker is just about to begin it
				d.reached(d.now + strideCut)
			}
		}
	}
}
