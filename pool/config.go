package pool

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Config describes a pool. Only Max and Run are required, and a pool of [Job] needs no Run.
type Config[T any] struct {
	Limits

	// Name labels the workers in profiles and goroutine dumps.
	Name string

	// Policy decides about a task that finds the pool full.
	Policy Policy

	// OnFull is a custom policy, which replaces Policy. It is called by the submitter,
	// and gives [Pool.Submit] its result: nil says that it has seen to the task.
	OnFull func(ctx context.Context, task T) error

	// Run does one task. Its context ends on [Pool.ShutdownNow].
	Run func(ctx context.Context, task T)

	// AfterRun is called on the goroutine that ran a task, once the pool has room
	// in that task's place. It suits a feeder that must never block or be refused.
	// It must be quick and must not panic.
	AfterRun func(task T)

	// OnDrop is told of each task lost to [Discard] or [DiscardOldest], which
	// require it. It is called by the submitter.
	OnDrop func(task T)

	// OnPanic is told of a task that panicked or called runtime.Goexit, before
	// AfterRun. If it is nil, the standard logger is.
	OnPanic func(task T, err *PanicError)
}

func (c Config[T]) validate() error {
	err := errors.Join(c.Validate(), c.Policy.Validate())
	if c.Run == nil {
		err = errors.Join(err, errors.New("pool: Config.Run is nil"))
	}
	if c.OnDrop == nil && (c.Policy == Discard || c.Policy == DiscardOldest) {
		err = errors.Join(err, fmt.Errorf("pool.policy %s drops tasks: set OnDrop", c.Policy))
	}
	return err
}

// Limits are the sizes of a pool.
type Limits struct {
	Core      int           // workers that stay once started
	Max       int           // workers at most; at least 1
	Queue     int           // tasks that may wait; 0 hands each straight to a worker
	KeepAlive time.Duration // how long a worker above Core idles before it exits

	CoreTimesOut bool // makes KeepAlive apply to every worker
}

// Single is one worker, so tasks run in the order submitted unless the policy is [CallerRuns].
func Single(queue int) Limits { return Fixed(1, queue) }

// Fixed is a set number of workers.
func Fixed(workers, queue int) Limits { return Limits{Core: workers, Max: workers, Queue: queue} }

// Cached starts a worker for each task that finds none idle, up to a bound, and
// keeps it for a minute.
func Cached(maxWorkers int) Limits { return Limits{Max: maxWorkers, KeepAlive: time.Minute} }

// largestLimit keeps sums of limits far from overflow, and refuses the "unbounded"
// queue of math.MaxInt32.
const largestLimit = 10_000_000

// Validate reports every limit that is out of range.
func (l Limits) Validate() error {
	var faults []error
	within := func(name string, value, least int) {
		if value < least || value > largestLimit {
			faults = append(faults, fmt.Errorf("pool.%s (%d) must be between %d and %d", name, value, least, largestLimit))
		}
	}
	within("core", l.Core, 0)
	within("max", l.Max, 1)
	within("queue", l.Queue, 0)
	if l.Max > 0 && l.Max < l.Core {
		faults = append(faults, fmt.Errorf("pool.max (%d) is below pool.core (%d): raise max or lower core", l.Max, l.Core))
	}
	if l.KeepAlive < 0 {
		faults = append(faults, fmt.Errorf("pool.keep_alive (%s) must not be negative", l.KeepAlive))
	}
	return errors.Join(faults...)
}
