package consumer

import (
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"sluice.example/sluice/pool"
)

// Resize changes the capacity of a route while it runs, with no rebalance. No
// message that the route has accepted is rejected or interrupted by it.
func (c *Consumer) Resize(route string, capacity Capacity) error {
	i := slices.IndexFunc(c.runners, func(r *runner) bool { return r.route.Name == route })
	if i < 0 {
		return fmt.Errorf("there is no route %q", route)
	}
	if err := capacity.Validate(); err != nil {
		return err
	}
	c.runners[i].lock().setCapacity(capacity)
	c.runners[i].dispatchAndUnlock()
	return nil
}

func (d *dispatcher) setCapacity(c Capacity) {
	d.route.Capacity, d.limiter, d.tuner = c, nil, nil
	if c.RateLimit > 0 {
		// The burst only makes up for timers that fire late.
		const slack = 20 * time.Millisecond
		d.limiter = rate.NewLimiter(rate.Limit(c.RateLimit), 1+int(min(c.RateLimit*slack.Seconds(), math.MaxInt32)))
	}
	if c.Adaptive {
		d.tuner = newTuner(max(c.Pool.Core, 1), c.Pool.Max, d.now)
	}
	_ = d.pool.Resize(d.limits()) // they are valid
}

// limits are those that the pool has now.
func (d *dispatcher) limits() pool.Limits {
	limits := d.route.Pool
	if d.tuner != nil {
		limits.Core, limits.Max = d.tuner.workers, d.tuner.workers
	}
	return limits
}

// tune tells the tuner of a task that has ended, and is not yet retired.
func (d *dispatcher) tune(started time.Duration, handled int) {
	running := min(len(d.tasks)-len(d.spare), d.tuner.workers)
	if d.tuner.observe(started, d.now, handled, running) {
		_ = d.pool.Resize(d.limits()) // they are valid
	}
}

func (d *dispatcher) withinRate() bool {
	if d.limiter == nil {
		return true
	}
	lacking := 1 - d.limiter.TokensAt(d.epoch.Add(d.now))
	if lacking <= 0 {
		return true
	}
	wait := time.Duration(min(lacking/d.route.RateLimit, time.Hour.Seconds()) * float64(time.Second))
	d.limitedUntil = d.now + 1 + wait
	return d.reached(d.limitedUntil)
}
