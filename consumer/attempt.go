package consumer

import (
	"context"
	"sync/atomic"
	"time"
)

// An attemptContext is context.WithDeadline put off until someone looks, because
// that costs more than the rest of a message's way through a route.
type attemptContext struct {
	context.Context // the parent
	deadline        time.Time
	made            atomic.Pointer[madeContext]
}

type madeContext struct {
	context.Context
	cancel context.CancelFunc
}

// neverMade is the state of a context that ended unobserved.
var neverMade = func() *madeContext {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return &madeContext{ctx, cancel}
}()

func (c *attemptContext) real() *madeContext {
	if made := c.made.Load(); made != nil {
		return made
	}
	ctx, cancel := context.WithDeadline(c.Context, c.deadline)
	if !c.made.CompareAndSwap(nil, &madeContext{ctx, cancel}) {
		cancel()
	}
	return c.made.Load()
}

func (c *attemptContext) end() {
	if !c.made.CompareAndSwap(nil, neverMade) {
		c.made.Load().cancel()
	}
}

func (c *attemptContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *attemptContext) Done() <-chan struct{}       { return c.real().Done() }
func (c *attemptContext) Err() error                  { return c.real().Err() }

// Value goes through the real context once there is one, which is how package
// context finds it and links children to it without a goroutine.
func (c *attemptContext) Value(key any) any {
	if made := c.made.Load(); made != nil && made != neverMade {
		return made.Value(key)
	}
	return c.Context.Value(key)
}
