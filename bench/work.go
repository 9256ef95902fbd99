package main

import (
	"bytes"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

// A workKind is what a handler does with a message.
type workKind string

const (
	nothing          workKind = "nothing"
	postWithNetHTTP  workKind = "http"
	postWithFastHTTP workKind = "fasthttp"
	pipe             workKind = "pipe"
	deadLetter       workKind = "dead letter"
	sleep            workKind = "sleep"
	sleepUnevenly    workKind = "sleep unevenly"
	clock            workKind = "clock"
)

var figureFormats = map[workKind]string{sleepUnevenly: "%.1f%% of workers busy", clock: "p99 %.2f ms"}

func (k workKind) posts() bool { return k == postWithNetHTTP || k == postWithFastHTTP }

// prepare sets up the work. A peer's request carries only the value, which spares
// it the headers that Sluice sends.
func (w *worker) prepare() {
	w.figure = func(time.Duration) float64 { return 0 }
	switch w.Work {
	case postWithNetHTTP:
		transport := &http.Transport{MaxIdleConnsPerHost: w.Workers, DisableCompression: true}
		w.work = func(value []byte) {
			request, err := http.NewRequest(http.MethodPost, w.URL, bytes.NewReader(value)) //nolint:noctx // the cheapest way
			check(err)
			reply, err := transport.RoundTrip(request)
			check(err)
			_, _ = io.Copy(io.Discard, reply.Body)
			check(reply.Body.Close())
		}
	case postWithFastHTTP:
		client := &fasthttp.Client{MaxConnsPerHost: w.Workers}
		w.work = func(value []byte) {
			request := fasthttp.AcquireRequest()
			defer fasthttp.ReleaseRequest(request)
			request.SetRequestURI(w.URL)
			request.Header.SetMethod(http.MethodPost)
			request.SetBodyRaw(value)
			check(client.Do(request, nil))
		}
	case sleep:
		w.work = func([]byte) { time.Sleep(sleepLatency) }
	case sleepUnevenly:
		w.prepareUneven()
	case clock:
		var mu sync.Mutex
		var delays []float64
		w.work = func(value []byte) {
			sent, err := strconv.ParseInt(string(value), 10, 64)
			check(err)
			mu.Lock()
			defer mu.Unlock()
			delays = append(delays, time.Since(time.Unix(0, sent)).Seconds()*1000)
		}
		w.figure = func(time.Duration) float64 {
			settled := delays[len(delays)/6:] // the producer is connecting during the first
			slices.Sort(settled)
			return settled[len(settled)*99/100]
		}
	default:
	}
}

func (w *worker) prepareUneven() {
	var busy atomic.Int64
	w.work = func([]byte) {
		latency, began := time.Millisecond, time.Now()
		if rand.N(100) == 0 {
			latency *= 100
		}
		time.Sleep(latency)
		busy.Add(int64(time.Since(began)))
	}
	// The caller counts as a worker.
	w.figure = func(elapsed time.Duration) float64 {
		return 100 * float64(busy.Load()) / float64(elapsed) / float64(w.Workers+1)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
