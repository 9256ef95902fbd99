package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"sync/atomic"
	"time"
)

// A handle works the value of one message.
type handle func(value []byte)

// A client consumes until ctx ends. It counts each message through w.
type client func(ctx context.Context, w *worker) error

var clients = map[string]client{
	"sluice": runSluice, "franz": runFranz, "kafka-go": runKafkaGo, "sarama": runSarama, "watermill": runWatermill,
	"bare": runBare, "textbook": runTextbook,
	"pool": runPool, "channel": runChannel, "ants": runAnts, "pond": runPond,
}

// A worker is one contestant's process.
type worker struct {
	job
	work   handle
	figure func(elapsed time.Duration) float64

	first, last time.Time
	_           [64]byte // so that counting does not disturb the reading of the rest
	counted     atomic.Int64
}

func (w *worker) handle(value []byte) {
	if w.work != nil {
		w.work(value)
	}
	w.count()
}

func (w *worker) count() {
	switch w.counted.Add(1) {
	case 1:
		w.first = time.Now()
		fmt.Println("first")
	case int64(w.Count):
		w.last = time.Now()
		fmt.Println("last")
	}
}

func work(spec string) error {
	w := new(worker)
	if err := json.Unmarshal([]byte(spec), &w.job); err != nil {
		return err
	}
	w.prepare()
	if path := os.Getenv(profileVariable); path != "" {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Println("ready")
	stdin := bufio.NewReader(os.Stdin)
	if _, err := stdin.ReadString('\n'); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, stdin) // it is closed once the run has been measured
		stop()
	}()
	if w.Live {
		time.AfterFunc(2*time.Second, func() { fmt.Println("joined") })
	}
	if err := clients[w.Client](ctx, w); err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	fmt.Println("counted", w.counted.Load(), w.figure(w.last.Sub(w.first)))
	return nil
}
