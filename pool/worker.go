package pool

import (
	"fmt"
	"log"
	"runtime/debug"
	"slices"
	"time"
)

// A PanicError describes a task that did not return.
type PanicError struct {
	Value any    // what it panicked with; nil after runtime.Goexit
	Stack []byte // the stack at that moment
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return "task called runtime.Goexit"
	}
	return fmt.Sprintf("panic: %v", e.Value)
}

type worker struct {
	wake      chan struct{} // holds a token from being unparked until the worker sees it
	keepAlive *time.Timer
}

func (p *Pool[T]) work(task T) {
	p.serve(&worker{wake: make(chan struct{}, 1)}, task, false)
}

// serve is a worker's life from the given task on.
func (p *Pool[T]) serve(w *worker, task T, alreadyRun bool) {
	alive := true
	defer func() {
		if alive { // runtime.Goexit is taking this goroutine: carry on in another
			go p.serve(w, task, true)
		}
	}()
	if alreadyRun {
		task, alive = p.next(w, task)
	}
	for alive {
		p.run(task)
		task, alive = p.next(w, task)
	}
}

func (p *Pool[T]) run(task T) {
	returned := false
	defer func() {
		if !returned {
			p.reportPanic(task, &PanicError{Value: recover(), Stack: debug.Stack()})
		}
	}()
	p.config.Run(p.ctx, task)
	returned = true
}

func (p *Pool[T]) reportPanic(task T, err *PanicError) {
	p.mu.Lock()
	p.counts.Panics++
	p.mu.Unlock()
	if p.config.OnPanic == nil {
		log.Printf("pool: %v\n%s", err, err.Stack)
		return
	}
	p.config.OnPanic(task, err)
}

func (p *Pool[T]) afterRun(task T) {
	if p.config.AfterRun != nil {
		p.config.AfterRun(task)
	}
}

// next accounts for a finished task and waits for another. It returns false once
// the worker has retired.
func (p *Pool[T]) next(w *worker, finished T) (task T, ok bool) {
	p.mu.Lock()
	p.counts.Completed++
	p.room.Signal()
	task, ok = p.takeOrPark(w)
	spare := p.workers > p.config.Core
	p.mu.Unlock()

	p.afterRun(finished)

	for !ok {
		woken := w.sleep(spare, p.config.KeepAlive)
		p.mu.Lock()
		p.unpark(w, woken)
		if p.ring.len == 0 && (p.shutdown || !woken && p.workers > p.config.Core) {
			p.workers--
			p.wakeOne()
			p.release()
			p.mu.Unlock()
			return task, false
		}
		task, ok = p.takeOrPark(w)
		spare = p.workers > p.config.Core
		p.mu.Unlock()
	}
	return task, true
}

func (p *Pool[T]) takeOrPark(w *worker) (task T, ok bool) {
	if ok = p.ring.len > 0; ok {
		task = p.ring.pop()
	} else {
		p.parked = append(p.parked, w)
		p.idle++
	}
	p.wakeOne()
	return task, ok
}

// wakeOne wakes a parked worker if there is a task for it or it should retire.
func (p *Pool[T]) wakeOne() {
	if p.waking || len(p.parked) == 0 || p.ring.len == 0 && !p.shutdown {
		return
	}
	last := len(p.parked) - 1
	p.parked[last].wake <- struct{}{}
	p.parked = p.parked[:last]
	p.waking = true
}

func (p *Pool[T]) unpark(w *worker, woken bool) {
	p.idle--
	if !woken {
		if i := slices.Index(p.parked, w); i >= 0 {
			p.parked = slices.Delete(p.parked, i, i+1)
			return
		}
		<-w.wake // it was woken just as its keep-alive ran out
	}
	p.waking = false
}

// sleep reports whether the worker was woken. Only a spare one gives up waiting.
func (w *worker) sleep(spare bool, keepAlive time.Duration) bool {
	if !spare || len(w.wake) > 0 {
		<-w.wake
		return true
	}
	if w.keepAlive == nil {
		w.keepAlive = time.NewTimer(keepAlive)
	} else {
		w.keepAlive.Reset(keepAlive)
	}
	select {
	case <-w.wake:
		return true
	case <-w.keepAlive.C:
		return false
	}
}

// release ends a goroutine's hold on termination.
func (p *Pool[T]) release() {
	p.busy--
	p.terminateIfDone()
}
