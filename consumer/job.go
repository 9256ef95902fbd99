package consumer

import "sluice.example/sluice/internal/offsets"

// A job is a message on its way through a route. It is always in one place:
//
//	backlog   fetched, and not yet looked at
//	waiting   behind an earlier job of its key
//	ready     first of its key, and due for a worker
//	task      in a batch that is forming, queued or running
//	backoff   first of its key, and waiting to be tried again
//	letter    being written to the dead-letter topic
type job struct {
	Message
	entry    offsets.Entry
	block    *block
	next     *job     // in the ready list
	behind   *job     // the next job of its key
	collides *job     // in the table of keys
	task     *task    // if it is in one
	trouble  *trouble // once it has not succeeded
	key      uint64   // 0 if it is unordered
	epoch    int32
	blocked  bool // an earlier job of its key is unfinished
	skipped  bool // an earlier job of its key failed in the same task
}

func (j *job) partition() *partition { return j.block.partition }

// A jobList is a queue linked through job.next.
type jobList struct{ front, back *job }

func (l *jobList) push(j *job) {
	if l.back == nil {
		l.front = j
	} else {
		l.back.next = j
	}
	l.back = j
}

func (l *jobList) pop() *job {
	j := l.front
	if l.front, j.next = j.next, nil; l.front == nil {
		l.back = nil
	}
	return j
}
