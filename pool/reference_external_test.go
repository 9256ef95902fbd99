//go:build external

package pool_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sluice.example/sluice/pool"
)

// A history is operations on a pool, and the state after each: workers, queue length,
// and a letter for the fate of each task.
//
//	q queued   r running   f finished   i interrupted   c run by the caller
//	x refused  d dropped   b handed back by ShutdownNow
type history struct{ operations, states []string }

func (h *history) play(t *testing.T, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, 0))
	core, policy := rng.IntN(4), pool.Policy(seed%4)
	limits := pool.Limits{Core: core, Max: max(core, 1) + rng.IntN(3), Queue: rng.IntN(4), KeepAlive: time.Hour}
	if policy == pool.DiscardOldest {
		limits.Queue++ // without a queue, Java's overflows its stack
	}

	var mu sync.Mutex
	var fates []byte
	var finish [100]chan struct{}
	set := func(task int, fate byte) {
		mu.Lock()
		defer mu.Unlock()
		fates[task] = fate
	}
	p := start(t, pool.Config[int]{
		Limits: limits, Policy: policy,
		OnDrop: func(task int) { set(task, 'd') },
		Run: func(ctx context.Context, task int) {
			if _, onWorker := pprof.Label(ctx, "worker"); !onWorker {
				set(task, 'c')
				return
			}
			set(task, 'r')
			select {
			case <-finish[task]:
				set(task, 'f')
			case <-ctx.Done():
				set(task, 'i')
			}
		},
	})
	record := func(format string, args ...any) {
		synctest.Wait()
		stats := p.Stats()
		h.operations = append(h.operations, fmt.Sprintf(format, args...))
		h.states = append(h.states, fmt.Sprintf("%d %d %s", stats.Workers, stats.Queued, fates))
	}

	record("new %d %d %d %s", limits.Core, limits.Max, limits.Queue, policy)
	for steps := 10 + rng.IntN(40); steps > 0; steps-- {
		switch task, dice := rng.IntN(len(fates)+1), rng.IntN(40); {
		case dice == 0:
			p.Shutdown()
			record("shutdown")
		case dice < 24 && task < len(fates) && strings.Contains(string(fates[task:]), "r"):
			task += strings.Index(string(fates[task:]), "r")
			close(finish[task])
			record("finish %d", task)
		default:
			task, fates = len(fates), append(fates, 'q')
			finish[task] = make(chan struct{})
			// Where pool returns ErrShutdown, Java drops the task in silence unless it aborts.
			if err := p.Submit(t.Context(), task); errors.Is(err, pool.ErrShutdown) && policy != pool.Abort {
				set(task, 'd')
			} else if err != nil {
				set(task, 'x')
			}
			record("submit")
		}
	}
	for _, task := range p.ShutdownNow() {
		set(task, 'b')
	}
	record("now")
}

func TestAgreesWithThreadPoolExecutor(t *testing.T) {
	var h history
	for seed := range uint64(1200) {
		synctest.Test(t, func(t *testing.T) { h.play(t, seed) })
	}
	java := exec.CommandContext(t.Context(), "java", "testdata/Reference.java")
	java.Stdin, java.Stderr = strings.NewReader(strings.Join(h.operations, "\n")), os.Stderr
	out, err := java.Output()
	states := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	if err != nil || len(states) != len(h.states) {
		t.Fatalf("Java gave %d of %d states: %v", len(states), len(h.states), err)
	}
	began := 0
	for i, state := range states {
		if strings.HasPrefix(h.operations[i], "new") {
			began = i
		}
		if state != h.states[i] {
			t.Fatalf("after %q: Java has %q and pool %q", h.operations[began:i+1], state, h.states[i])
		}
	}
	for _, fate := range "qrficxdb" {
		if !strings.ContainsRune(string(out), fate) {
			t.Errorf("no task had the fate %c", fate)
		}
	}
}
