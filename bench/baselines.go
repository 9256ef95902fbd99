package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/alitto/pond/v2"
	"github.com/panjf2000/ants/v2"

	"sluice.example/sluice/pool"
)

// These contestants use no Kafka.

func blank(int) record { return record{} }

// runBare is the limit of a kind of work: goroutines that do nothing else.
func runBare(ctx context.Context, w *worker) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	var taken atomic.Int64
	for range w.Workers {
		wg.Go(func() {
			do := handler(w, blank)
			if w.Work == pipe {
				do = w.pipeToChild(ctx)
			}
			for taken.Add(1) <= int64(w.Count) {
				do(0)
			}
		})
	}
	return nil
}

// pipeToChild sends the same ready-made line again and again, and does not parse the answer.
func (w *worker) pipeToChild(ctx context.Context) func(int) {
	child := exec.CommandContext(ctx, "/proc/self/exe", "child")
	stdin, _ := child.StdinPipe() // these fail only after Start
	stdout, _ := child.StdoutPipe()
	check(child.Start())
	value, err := json.Marshal(string(order(rand.New(rand.NewPCG(1, 2)), 1024)))
	check(err)
	line, answers := fmt.Appendf(nil, "{\"id\":1,\"value\":%s}\n", value), bufio.NewReader(stdout)
	return func(int) {
		_, writeErr := stdin.Write(line)
		_, readErr := answers.ReadSlice('\n')
		check(errors.Join(writeErr, readErr))
		w.count()
	}
}

func (w *worker) submitToPool(ctx context.Context, limits pool.Limits, policy pool.Policy) error {
	handle := handler(w, blank)
	p, err := pool.New(pool.Config[int]{Limits: limits, Policy: policy, Run: func(_ context.Context, n int) { handle(n) }})
	for i := 0; i < w.Count && err == nil; i++ {
		err = p.Submit(ctx, i)
	}
	return err
}

// runTextbook is caller-runs as ThreadPoolExecutor has it: nothing is submitted while the caller runs.
func runTextbook(ctx context.Context, w *worker) error {
	return w.submitToPool(ctx, pool.Fixed(w.Workers, 2*w.Workers), pool.CallerRuns)
}

const poolQueue = 4096

func runPool(ctx context.Context, w *worker) error {
	return w.submitToPool(ctx, pool.Fixed(w.Workers, poolQueue), pool.Block)
}

func runChannel(_ context.Context, w *worker) error {
	queue, stop := feed(w, blank)
	defer stop()
	for i := range w.Count {
		queue <- i
	}
	return nil
}

func runAnts(_ context.Context, w *worker) error {
	p, err := ants.NewPoolWithFuncGeneric(w.Workers, handler(w, blank), ants.WithPreAlloc(true))
	for i := 0; i < w.Count && err == nil; i++ {
		err = p.Invoke(i)
	}
	return err
}

func runPond(_ context.Context, w *worker) (err error) {
	p := pond.NewPool(w.Workers, pond.WithQueueSize(poolQueue))
	task := w.count
	for i := 0; i < w.Count && err == nil; i++ {
		err = p.Go(task)
	}
	return err
}
