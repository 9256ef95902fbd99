package pool

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A Policy decides what happens to a task that finds every worker busy and the
// queue full.
type Policy int

const (
	// CallerRuns runs the task on the submitting goroutine, which slows the
	// submitter to the pool's pace.
	CallerRuns Policy = iota
	// Abort refuses the task with [ErrRejected].
	Abort
	// Discard drops the task.
	Discard
	// DiscardOldest drops the task that has been queued longest, or the new one
	// if the pool has no queue.
	DiscardOldest
	// Block makes the submitter wait for room.
	Block
)

var policyNames = []string{"caller_runs", "abort", "discard", "discard_oldest", "block"}

// String returns the policy's name in settings, such as "caller_runs".
func (p Policy) String() string {
	if p < 0 || int(p) >= len(policyNames) {
		return fmt.Sprintf("Policy(%d)", int(p))
	}
	return policyNames[p]
}

// Validate reports a value that is none of the policies.
func (p Policy) Validate() error {
	if !slices.Contains(policyNames, p.String()) {
		return fmt.Errorf("pool.policy: %s is not a policy", p)
	}
	return nil
}

// MarshalText returns the policy's name.
func (p Policy) MarshalText() ([]byte, error) { return []byte(p.String()), p.Validate() }

// UnmarshalText reads a policy's name, whatever its case and word separator.
func (p *Policy) UnmarshalText(text []byte) error {
	bare := strings.NewReplacer("_", "", "-", "", " ", "").Replace
	i := slices.IndexFunc(policyNames, func(name string) bool {
		return strings.EqualFold(bare(name), bare(string(text)))
	})
	if i < 0 {
		return fmt.Errorf("%q is not one of %s", text, strings.Join(policyNames, ", "))
	}
	*p = Policy(i)
	return nil
}

// overflowAndUnlock applies the policy. It gives up the lock itself because
// tasks and callbacks must run without it.
func (p *Pool[T]) overflowAndUnlock(ctx context.Context, task T) error {
	if p.config.OnFull != nil {
		p.counts.Rejected++
		p.mu.Unlock()
		return p.config.OnFull(ctx, task)
	}
	switch p.config.Policy {
	case CallerRuns:
		p.counts.CallerRuns++
		p.busy++
		p.mu.Unlock()
		p.runInCaller(task)
		return nil
	case Block:
		defer p.mu.Unlock()
		return p.awaitRoom(ctx, task)
	case Discard, DiscardOldest:
		if p.config.Policy == DiscardOldest && p.config.Queue > 0 {
			p.ring.push(task)
			task = p.ring.removeAt(p.idle)
		}
		p.counts.Dropped++
		p.mu.Unlock()
		p.config.OnDrop(task)
		return nil
	default:
		p.counts.Rejected++
		p.mu.Unlock()
		return ErrRejected
	}
}

func (p *Pool[T]) runInCaller(task T) {
	defer func() {
		p.afterRun(task)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.counts.Completed++
		p.release()
	}()
	p.run(p.ctx, task)
}

func (p *Pool[T]) awaitRoom(ctx context.Context, task T) error {
	stop := context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.room.Broadcast()
	})
	defer stop()
	for ctx.Err() == nil {
		p.room.Wait()
		// Admission comes before the context, so that a signal is never wasted.
		if p.shutdown {
			return ErrShutdown
		}
		if p.admit(task) {
			return nil
		}
	}
	return ctx.Err()
}
