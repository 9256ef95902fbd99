package consumer

import (
	"slices"
	"sync/atomic"
	"time"

	"sluice.example/sluice/pool"
)

// A task is one call of the handler: a job, or a batch of them. Tasks are reused.
type task struct {
	jobs      []*job
	memory    []*job // all that jobs held when it was submitted
	calls     int    // of the handler, once that is known
	limit     int
	offered   time.Duration // when it began to form, and then when it was submitted
	callerRun bool
	probe     bool
	fresh     bool // none of its jobs has waited, so discard_oldest may evict it

	// The worker sets these.
	started atomic.Int64  // a time.Duration; 0 until then
	begun   atomic.Int32  // jobs of a stride; a cut sets it too
	took    time.Duration // which leaves out any wait for a lock afterwards
	err     error
}

func (t *task) holds(p *partition) bool {
	for _, j := range t.jobs {
		if j.partition() == p {
			return true
		}
	}
	return false
}

// An executor runs tasks, and reports each to [dispatcher.settle]. It is a
// pool.Pool, except in the dispatcher's own tests.
type executor interface {
	Room() int
	TrySubmit(*task) bool
	Remove(n int, match func(*task) bool) []*task
	Resize(pool.Limits) error
}

func (d *dispatcher) newTask() *task {
	if len(d.spare) == 0 {
		t := new(task)
		d.tasks = append(d.tasks, t)
		return t
	}
	last := len(d.spare) - 1
	t := d.spare[last]
	d.spare = d.spare[:last]
	return t
}

// retire ends a task whose jobs have all left it.
func (d *dispatcher) retire(t *task) {
	if t.callerRun {
		d.callerBusy = false
	}
	if t.probe {
		d.breaker.probing = false
	}
	d.dropStride(t)
	clear(t.jobs)
	clear(t.memory)
	t.jobs, t.err = t.memory[:0], nil
	t.begun.Store(0)
	t.started.Store(0)
	d.spare = append(d.spare, t)
}

// recall undoes what has not started of the tasks that match. Their jobs go first
// when the route offers again.
func (d *dispatcher) recall(match func(*task) bool) {
	tasks := append(d.pool.Remove(-1, match), d.caller.Remove(-1, match)...)
	if d.forming != nil && match(d.forming) {
		tasks, d.forming = append(tasks, d.forming), nil
	}
	for _, t := range tasks {
		for _, j := range t.jobs {
			d.putBack(j)
		}
		d.retire(t)
	}
	for _, t := range slices.Backward(d.strides) { // which shrinks
		if match(t) {
			d.cut(t)
		}
	}
}

func anyTask(*task) bool { return true }

// putBack takes a job out of its task as if it had never been there.
func (d *dispatcher) putBack(j *job) {
	d.unseat(j)
	if !j.blocked {
		d.ready.push(j)
	}
}

func (d *dispatcher) unseat(j *job) {
	j.task, j.skipped = nil, false
	d.addBusy(j.partition(), -1)
}
