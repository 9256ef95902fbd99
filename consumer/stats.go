package consumer

import (
	"maps"
	"time"

	"sluice.example/sluice/pool"
)

// Stats is a Consumer at one instant. It holds no key, value or reply.
type Stats struct {
	Joined bool         `json:"joined"`
	Routes []RouteStats `json:"routes"`
}

// RouteStats is one route at one instant. Its counts are totals since the start.
type RouteStats struct {
	Name string `json:"name"`

	Handled     uint64            `json:"handled"`
	DeadLetters map[Reason]uint64 `json:"dead_letters"`
	Discarded   uint64            `json:"discarded"`
	Retries     uint64            `json:"retries"`
	CallerRuns  uint64            `json:"caller_runs"`
	Expired     uint64            `json:"expired"` // removed by retention before they were read

	Limits  pool.Limits `json:"limits"`
	Workers int         `json:"workers"`
	Active  int         `json:"active"`
	Queued  int         `json:"queued"`

	CallerRunning bool `json:"caller_running"`
	FetchPaused   bool `json:"fetch_paused"`
	BreakerOpen   bool `json:"breaker_open"`
	Draining      bool `json:"draining"`
	BufferBytes   int  `json:"buffer_bytes"`

	Partitions []PartitionStats `json:"partitions"`
}

// PartitionStats is one partition that a route is working.
type PartitionStats struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"` // the lowest that is not done; negative until known
	Lag       int64  `json:"lag"`    // from there to the last stable offset
}

// DeadLettered returns the dead letters of all reasons.
func (s *RouteStats) DeadLettered() (total uint64) {
	for _, n := range s.DeadLetters {
		total += n
	}
	return total
}

// Lag returns the lag of all partitions.
func (s *RouteStats) Lag() (total int64) {
	for _, p := range s.Partitions {
		total += p.Lag
	}
	return total
}

// A meter counts under the route's lock, which its callers hold anyway.
type meter struct {
	handled, discarded, retries, callerRuns, expired uint64
	letters                                          map[Reason]uint64
}

func (m *meter) observe(*task, time.Duration, time.Duration) {}

func (m *meter) countLetter(reason Reason) {
	if m.letters == nil {
		m.letters = map[Reason]uint64{}
	}
	m.letters[reason]++
}

// Stats may be called at any time, from any goroutine.
func (c *Consumer) Stats() Stats {
	stats := Stats{Joined: c.member.Joined()}
	for _, r := range c.runners {
		stats.Routes = append(stats.Routes, r.stats())
	}
	return stats
}

func (r *runner) stats() RouteStats {
	d := r.lock()
	defer r.unlock()
	d.noteStaleness(d.now)
	workers := r.pool.Stats()
	s := RouteStats{
		Name:    d.route.Name,
		Handled: d.meter.handled, DeadLetters: maps.Clone(d.meter.letters), Discarded: d.meter.discarded,
		Retries: d.meter.retries, CallerRuns: d.meter.callerRuns, Expired: d.meter.expired,
		Limits: d.route.Pool, Workers: workers.Workers, Active: workers.Active, Queued: workers.Queued,
		CallerRunning: d.callerBusy, FetchPaused: len(d.partitions) > 0, BreakerOpen: d.breaker.open,
		Draining: d.draining, BufferBytes: d.held,
	}
	for _, p := range d.partitions {
		s.FetchPaused = s.FetchPaused && (d.draining || !d.mayFetch(p))
		stats := PartitionStats{Topic: p.tp.Topic, Partition: p.tp.Partition, Offset: p.tracker.Lowest()}
		if stats.Offset >= 0 {
			stats.Lag = max(p.cursor.End()-stats.Offset, 0)
		}
		s.Partitions = append(s.Partitions, stats)
	}
	return s
}
