package consumer

import (
	"container/heap"
	"slices"
	"time"
)

// trouble is the history of a job that has not succeeded.
type trouble struct {
	spent      int // attempts
	tries      int // failures of any kind, which set the backoff
	batchLimit int // the largest batch that it may join; 0 is any
	breakerRun uint64

	due     time.Duration
	waiving bool // its backoff ends when the breaker closes

	unavailableSince time.Duration // 0 unless its last try met that outcome
}

func (j *job) troubled() *trouble {
	if j.trouble == nil {
		j.trouble = new(trouble)
	}
	return j.trouble
}

// backoffs is a heap of jobs, the first due on top.
type backoffs []*job

func (b backoffs) Len() int           { return len(b) }
func (b backoffs) Less(i, j int) bool { return b[i].trouble.due < b[j].trouble.due }
func (b backoffs) Swap(i, j int)      { b[i], b[j] = b[j], b[i] }
func (b *backoffs) Push(j any)        { *b = append(*b, j.(*job)) }

func (b *backoffs) Pop() any {
	last := len(*b) - 1
	j := (*b)[last]
	(*b)[last], *b = nil, (*b)[:last]
	return j
}

// release moves the jobs that match to ready.
func (b *backoffs) release(ready *jobList, match func(*job) bool) {
	*b = slices.DeleteFunc(*b, func(j *job) bool {
		matches := match(j)
		if matches {
			ready.push(j)
		}
		return matches
	})
	heap.Init(b)
}
