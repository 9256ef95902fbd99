package handler

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"sluice.example/sluice/consumer"
	"sluice.example/sluice/internal/attempt"
	"sluice.example/sluice/pool"
)

// The exit codes of sysexits.h that have an outcome.
const (
	exitReject      = 65
	exitUnavailable = 75
)

// ExecConfig describes a subprocess.
type ExecConfig struct {
	Command    []string
	Env        []string // NAME=value, beside the daemon's own
	PerMessage bool
	Limits     pool.Limits // Core and KeepAlive govern the idle processes
}

// Exec hands messages to child processes: long-lived ones that speak a line of JSON
// each way, or one for each message.
type Exec struct {
	config   ExecConfig
	env      []string
	log      *zap.Logger
	guardian guardian
	lastID   atomic.Int64
	answered atomic.Bool    // by any child, ever
	wg       sync.WaitGroup // children, and the goroutines that retire them

	killing context.Context // ends when Close runs out of time
	killAll context.CancelFunc

	mu     sync.Mutex
	limits pool.Limits
	idle   []*child // a stack, the longest idle at the bottom
	busy   int
	expiry *time.Timer // nil unless set
	closed bool
}

// NewExec starts nothing yet.
func NewExec(config ExecConfig, log *zap.Logger) *Exec {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "SLUICE_") || slices.Contains(systemdVariables, name) || config.PerMessage && describesMessage(name)
	})
	e := &Exec{config: config, env: slices.Concat(inherited, config.Env), log: log, limits: config.Limits}
	e.killing, e.killAll = context.WithCancel(context.Background())
	// Ids start high, so that a child's own JSON about its "id": 1 is no reply.
	e.lastID.Store(1e8 + rand.Int64N(9e8))
	return e
}

var systemdVariables = []string{"NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"}

// Reach reports whether the command can be found.
func (e *Exec) Reach(context.Context) error {
	_, err := exec.LookPath(e.config.Command[0])
	return err
}

// Handle is a consumer.Handler.
func (e *Exec) Handle(ctx context.Context, m *consumer.Message) error {
	if e.config.PerMessage {
		return e.runOnce(ctx, m)
	}
	id := e.lastID.Add(1)
	a, err := e.ask(ctx, id, func(line []byte) []byte { return AppendJSON(line, id, m) })
	if err != nil {
		return err
	}
	return a.err()
}

// HandleBatch is a consumer.BatchHandler.
func (e *Exec) HandleBatch(ctx context.Context, batch []*consumer.Message) error {
	id := e.lastID.Add(int64(len(batch))+1) - int64(len(batch))
	a, err := e.ask(ctx, id, func(line []byte) []byte {
		return appendBatch(fmt.Appendf(line, `"id":%d,"messages":`, id), id+1, batch)
	})
	switch {
	case err != nil:
		return err
	case a.Results != nil:
		return outcomes(a.Results, id+1, len(batch))
	}
	return a.err()
}

// ask sends a JSON object with the given members to a child, and returns its answer.
func (e *Exec) ask(ctx context.Context, id int64, appendMembers func([]byte) []byte) (answer, error) {
	line := buffers.Get().(*[]byte)
	defer buffers.Put(line)
	*line = appendMembers(append((*line)[:0], '{'))
	if trace := traceOf(ctx, nil); trace.Parent != "" {
		*line = appendString(append(appendString(append(*line, `,"traceparent":`...), trace.Parent), `,"tracestate":`...), trace.State)
	}
	*line = append(*line, "}\n"...)

	for {
		c, reused, err := e.acquire()
		if err != nil {
			return answer{}, err
		}
		a, sent, answered := c.ask(ctx, id, *line)
		if answered {
			e.answered.Store(true)
			e.release(c)
			return a, nil
		}
		overdue := attempt.Over(ctx)
		c.terminate()
		e.release(nil)
		if reused && !sent && !overdue {
			continue // it had exited while idle
		}

		summary := fmt.Sprintf("the command ended without an answer (%s)", c.state)
		if overdue {
			summary = "the command did not answer in time"
		}
		if !e.answered.Load() {
			summary += "; it has never answered: flush each reply line, or use --per-message if it reads one message and exits"
		}
		if err = quoting(c.tail, "%s", summary); c.state.ExitCode() == exitUnavailable {
			err = consumer.Unavailable(err)
		}
		return answer{}, err
	}
}

func (e *Exec) acquire() (c *child, reused bool, err error) {
	e.mu.Lock()
	e.busy++
	if n := len(e.idle); n > 0 {
		c, e.idle = e.idle[n-1], e.idle[:n-1]
	}
	e.mu.Unlock()
	if c != nil {
		return c, true, nil
	}
	if c, err = e.spawn(e.env); err != nil {
		e.release(nil)
	}
	return c, false, err
}

// release ends a turn with a child, which is nil if it is gone.
func (e *Exec) release(c *child) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.busy--
	if c != nil {
		c.idleSince = time.Now()
		e.idle = append(e.idle, c)
		if e.expiry == nil || e.closed {
			e.expire()
		}
	}
}

// expire retires the children that the limits no longer keep.
func (e *Exec) expire() {
	for len(e.idle) > 0 && (e.closed || len(e.idle)+e.busy > e.limits.Core) {
		c := e.idle[0]
		if left := e.limits.KeepAlive - time.Since(c.idleSince); left > 0 && !e.closed {
			e.expiry = time.AfterFunc(left, func() { e.review(func() {}) })
			return
		}
		e.idle = e.idle[1:]
		e.wg.Go(c.retire)
	}
}

// SetLimits changes how many idle children stay, and for how long.
func (e *Exec) SetLimits(limits pool.Limits) { e.review(func() { e.limits = limits }) }

func (e *Exec) review(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if change(); e.expiry != nil {
		e.expiry.Stop()
		e.expiry = nil
	}
	e.expire()
}

// Close ends the children's input and waits for them to exit. When ctx ends it kills them.
func (e *Exec) Close(ctx context.Context) {
	defer e.killAll()
	defer context.AfterFunc(ctx, e.killAll)()
	e.review(func() { e.closed = true })
	e.wg.Wait()
	e.guardian.dismiss()
}

var errClosed = errors.New("the daemon is stopping")
