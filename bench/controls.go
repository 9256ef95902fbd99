package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"sync/atomic"
	"time"

	"sluice.example/sluice/consumer"
	"sluice.example/sluice/dlq"
	"sluice.example/sluice/pool"
)

// measureControls prints how well the adaptive pool, bulkheads and the rate limit do
// their jobs. These figures need real time, so no test asserts them.
func (a *arena) measureControls(ctx context.Context) error {
	for _, data := range []dataset{small, large} {
		if err := data.create(ctx, a.brokers); err != nil {
			return err
		}
	}
	fmt.Println("| control | result |\n| --- | --- |")
	a.measureAdaptive(ctx, "latency grows with the square of the overload", func(overload float64) float64 { return overload * overload })
	a.measureAdaptive(ctx, "latency jumps by half, and then grows with the overload", func(overload float64) float64 { return 1.5 * overload })

	unlimited := a.route(small, func() { time.Sleep(50 * time.Millisecond) })
	unlimited.Adaptive, unlimited.Pool.Max = true, 1000
	a.while(ctx, func(c *consumer.Consumer) {
		time.Sleep(10 * time.Second)
		fmt.Printf("| adaptive, a handler with no limit | %d of 1,000 workers after 10 s |\n", c.Stats().Routes[0].Limit)
	}, unlimited)

	var alone, beside float64
	healthy := func() consumer.Route { return a.route(small, func() { time.Sleep(2 * time.Millisecond) }) }
	hanging := a.route(large, nil)
	hanging.Name, hanging.Handler = "hanging", func(ctx context.Context, _ *consumer.Message) error { <-ctx.Done(); return ctx.Err() }
	a.while(ctx, func(c *consumer.Consumer) { alone = throughput(c, time.Second, 5*time.Second) }, healthy())
	a.while(ctx, func(c *consumer.Consumer) { beside = throughput(c, time.Second, 5*time.Second) }, healthy(), hanging)
	fmt.Printf("| a route beside one that hangs under 1 GB of backlog | %.0f%% of its throughput alone |\n", 100*beside/alone)

	for _, limit := range []float64{50, 20_000} {
		limited := a.route(small, func() {})
		limited.RateLimit = limit
		a.while(ctx, func(c *consumer.Consumer) {
			fmt.Printf("| rate_limit %s | %s a second |\n", grouped(limit), grouped(throughput(c, time.Second, 4*time.Second)))
		}, limited)
	}
	return ctx.Err()
}

func (a *arena) measureAdaptive(ctx context.Context, shape string, slowdown func(overload float64) float64) {
	var running, capacity atomic.Int64
	handle := func() {
		latency := float64(10*time.Millisecond) * (0.5 + mathrand.Float64())
		if overload := float64(running.Add(1)) / float64(capacity.Load()); overload > 1 {
			latency *= slowdown(overload)
		}
		time.Sleep(time.Duration(math.Round(latency)))
		running.Add(-1)
	}
	capacities, best := []int64{40, 20, 40}, map[int64]float64{}
	for _, n := range capacities[:2] {
		capacity.Store(n)
		fixed := a.route(small, handle)
		fixed.Pool, fixed.Policy = pool.Fixed(int(n), 128), pool.Block
		a.while(ctx, func(c *consumer.Consumer) { best[n] = throughput(c, time.Second, 3*time.Second) }, fixed)
	}
	adaptive := a.route(small, handle)
	adaptive.Adaptive, adaptive.Pool.Core, adaptive.Pool.Max = true, 4, 1000
	capacity.Store(capacities[0])
	a.while(ctx, func(c *consumer.Consumer) {
		fmt.Printf("| adaptive, %s |", shape)
		for _, n := range capacities {
			capacity.Store(n)
			fmt.Printf(" %.0f%% at %d;", 100*throughput(c, 20*time.Second, 10*time.Second)/best[n], n)
		}
		fmt.Println(" of the best fixed size |")
	}, adaptive)
}

func (a *arena) route(data dataset, handle func()) consumer.Route {
	route := consumer.NewRoute("measured", data.topics()...)
	route.Handler = func(context.Context, *consumer.Message) error { handle(); return nil }
	route.DeadLetters = dlq.NewWriter(consumer.Cluster{Brokers: a.brokers}, "bench.dlq", nil)
	return route
}

// while runs a consumer for as long as watch takes.
func (a *arena) while(ctx context.Context, watch func(*consumer.Consumer), routes ...consumer.Route) {
	c, err := consumer.New(consumer.NewConfig(consumer.Cluster{Brokers: a.brokers}, "bench-"+rand.Text(), routes...))
	check(err)
	ctx, stop := context.WithCancel(ctx)
	go func() {
		watch(c)
		stop()
		c.Hurry()
	}()
	if err := c.Run(ctx); ctx.Err() == nil {
		check(err)
	}
}

// throughput is that of the first route.
func throughput(c *consumer.Consumer, after, over time.Duration) float64 {
	time.Sleep(after)
	before, began := c.Stats().Routes[0].Handled, time.Now()
	time.Sleep(over)
	return float64(c.Stats().Routes[0].Handled-before) / time.Since(began).Seconds()
}
