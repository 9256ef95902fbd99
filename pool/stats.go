package pool

// Stats is a pool at one instant.
type Stats struct {
	Workers int // started and not yet retired
	Active  int // workers that have a task
	Queued  int // tasks that wait for a worker
	Counts
}

// Counts are totals since the pool was made.
type Counts struct {
	PeakWorkers int
	Completed   uint64 // tasks that have ended, caller-runs and panics included
	CallerRuns  uint64
	Rejected    uint64
	Dropped     uint64
	Panics      uint64
}

// Stats returns a consistent snapshot.
func (p *Pool[T]) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	handedOver := min(p.idle, p.ring.len)
	return Stats{
		Workers: p.workers,
		Active:  p.workers - p.idle + handedOver,
		Queued:  p.ring.len - handedOver,
		Counts:  p.counts,
	}
}
