package group

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"
)

var errLeaseExpired = errors.New("no heartbeat was acknowledged within kafka.session_timeout")

// A Lease is a session's right to work its partitions. It runs out no later than
// the broker's session does, so it ends before anyone else is given them.
type Lease struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	began   time.Time
	timeout time.Duration
	expiry  atomic.Int64 // since began
	timer   *time.Timer
}

// newLease returns a lease that holds until ctx ends or, once renewed, it runs out.
func newLease(ctx context.Context, timeout time.Duration) *Lease {
	l := &Lease{began: time.Now(), timeout: timeout}
	l.ctx, l.end = context.WithCancelCause(ctx)
	l.expiry.Store(math.MaxInt64)
	l.timer = time.AfterFunc(math.MaxInt64, func() { l.Check(time.Now()) })
	context.AfterFunc(l.ctx, func() { l.timer.Stop() })
	return l
}

// Context ends with the lease.
func (l *Lease) Context() context.Context { return l.ctx }

// Check ends the lease if it has run out. Call it before starting anything: a
// process that was suspended can resume work before its timers fire.
func (l *Lease) Check(now time.Time) {
	if int64(now.Sub(l.began)) >= l.expiry.Load() {
		l.end(errLeaseExpired)
	}
}

// renew counts from when an acknowledged request was sent. Calls must not overlap.
func (l *Lease) renew(sent time.Time) {
	l.Check(time.Now())
	expiry := sent.Add(l.timeout)
	if old, renewed := l.expiry.Load(), int64(expiry.Sub(l.began)); old == math.MaxInt64 || renewed > old {
		l.expiry.Store(renewed)
		l.timer.Reset(time.Until(expiry))
	}
}
