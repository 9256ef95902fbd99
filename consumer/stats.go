package consumer

import (
	"cmp"
	"maps"
	"slices"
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

	HandlerDuration Histogram `json:"handler_duration"`
	QueueWait       Histogram `json:"queue_wait"`

	Policy    pool.Policy `json:"policy"`
	Core      int         `json:"core"`
	Max       int         `json:"max"`
	Limit     int         `json:"limit"` // Max, or what an adaptive pool has chosen
	QueueSize int         `json:"queue_size"`
	Workers   int         `json:"workers"`
	Active    int         `json:"active"`
	Queued    int         `json:"queued"`

	CallerRunning bool `json:"caller_running"`
	FetchPaused   bool `json:"fetch_paused"`
	BreakerOpen   bool `json:"breaker_open"`
	RateLimited   bool `json:"rate_limited"`
	Draining      bool `json:"draining"`

	BufferBytes   int           `json:"buffer_bytes"`
	Retrying      int           `json:"retrying"`          // messages that wait for another try
	Unwritten     int           `json:"unwritten_letters"` // dead letters that the broker does not have yet
	OldestPending time.Duration `json:"oldest_pending_ns"` // since it was fetched

	Partitions []PartitionStats `json:"partitions"`
	Longest    []RunningMessage `json:"longest_running"`
}

// A RunningMessage is in the handler now, or is the first of a batch that is.
type RunningMessage struct {
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	Offset    int64         `json:"offset"`
	For       time.Duration `json:"for_ns"`
}

const longestShown = 10

// PartitionStats is one partition that a route is working.
type PartitionStats struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`          // the lowest that is not done; negative until known
	Lag       int64  `json:"lag"`             // from there to the last stable offset
	Fault     string `json:"fault,omitempty"` // why it cannot be read any further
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

// Stats may be called at any time, from any goroutine.
func (c *Consumer) Stats() Stats {
	stats := Stats{Joined: c.member.Joined()}
	for _, r := range c.runners {
		s := r.stats()
		slices.SortFunc(s.Partitions, func(a, b PartitionStats) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
		slices.SortFunc(s.Longest, func(a, b RunningMessage) int { return cmp.Compare(b.For, a.For) })
		s.Longest = s.Longest[:min(len(s.Longest), longestShown)]
		stats.Routes = append(stats.Routes, s)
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
		HandlerDuration: d.meter.duration, QueueWait: d.meter.queueWait,

		Policy: d.route.Policy, Core: d.route.Pool.Core, Max: d.route.Pool.Max, Limit: d.limits().Max, QueueSize: d.route.Pool.Queue,
		Workers: workers.Workers, Active: workers.Active, Queued: workers.Queued,

		CallerRunning: d.callerBusy, FetchPaused: len(d.partitions) > 0, BreakerOpen: d.breaker.open, Draining: d.draining,
		RateLimited: (len(d.turns) > 0 || d.ready.front != nil) && d.limiter != nil && d.now-d.limitedUntil < staleBacklog,
		BufferBytes: d.held, Retrying: len(d.backoffs), Unwritten: d.meter.unwritten,
	}
	for _, p := range d.partitions {
		s.FetchPaused = s.FetchPaused && (d.draining || !d.mayFetch(p))
		if oldest := p.tracker.Oldest(); oldest != nil {
			s.OldestPending = max(s.OldestPending, d.now-oldest.Since)
		}
		stats := PartitionStats{Topic: p.tp.Topic, Partition: p.tp.Partition, Offset: p.tracker.Lowest(), Fault: p.fault}
		if stats.Offset >= 0 {
			stats.Lag = max(p.cursor.End()-stats.Offset, 0)
		}
		s.Partitions = append(s.Partitions, stats)
	}
	for _, t := range d.tasks {
		if started := time.Duration(t.started.Load()); started != 0 {
			m := t.jobs[0]
			s.Longest = append(s.Longest, RunningMessage{m.Topic, m.Partition, m.Offset, max(d.now-started, 0)})
		}
	}
	return s
}
