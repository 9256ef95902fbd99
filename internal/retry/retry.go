// Package retry paces the loops that must outlast a fault.
package retry

import (
	"context"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"
)

// Backoff returns the wait after the given number of failures, from 1. It doubles
// from base up to limit, less a part of up to a half that a chance from 0 to 1 picks.
func Backoff(failures int, base, limit time.Duration, chance float64) time.Duration {
	wait := limit
	if shift := max(failures-1, 0); base <= limit>>shift {
		wait = base << shift
	}
	return wait - time.Duration(chance*float64(wait/2))
}

// Sleep waits for d, and returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

const (
	firstWait   = 50 * time.Millisecond
	longestWait = time.Second
	logInterval = 10 * time.Second
)

// A Pacer backs one loop off and keeps it from flooding the log. The zero value
// is ready to use.
type Pacer struct {
	failures int
	logged   time.Time
}

// Fail records a failure and returns how long to wait. A lone failure is routine,
// as when a leader moves, so only a second in a row is a warning.
func (p *Pacer) Fail(log *zap.Logger, what string, err error) time.Duration {
	p.failures++
	if p.failures > 1 && time.Since(p.logged) >= logInterval {
		p.logged = time.Now()
		log.Warn(what, zap.Error(err))
	} else {
		log.Debug(what, zap.Error(err))
	}
	return Backoff(p.failures, firstWait, longestWait, rand.Float64())
}

// Wait is Fail and then Sleep. It logs nothing once ctx has ended.
func (p *Pacer) Wait(ctx context.Context, log *zap.Logger, what string, err error) bool {
	return ctx.Err() == nil && Sleep(ctx, p.Fail(log, what, err))
}

// Succeed ends a run of failures.
func (p *Pacer) Succeed() { p.failures = 0 }
