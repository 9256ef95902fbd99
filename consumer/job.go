package consumer

import (
	"hash/maphash"
	"time"
	"unsafe"

	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/offsets"
)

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
	entry   offsets.Entry
	block   *block
	next    *job     // in the backlog or the ready list
	behind  *job     // the next job of its key
	task    *task    // if it is in one
	trouble *trouble // once it has not succeeded
	key     uint64   // 0 if it is unordered
	epoch   int32
	size    int32
	ignored bool // by the route's filter
	blocked bool // an earlier job of its key is unfinished
	skipped bool // an earlier job of its key failed in the same task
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

// A block is a run of jobs that share their allocations. Sharing makes a message
// cheap, and keeping blocks small limits what one slow message holds on to.
type block struct {
	partition *partition
	jobs      []job
	live      int // jobs that have not left the route; at 0 the cost is refunded
	cost      int
	arrived   time.Duration
}

const (
	blockBytes = 16 << 10
	blockJobs  = 64
	jobCost    = int(unsafe.Sizeof(job{}))
	headerCost = int(unsafe.Sizeof(Header{}))
)

// A packer copies one partition's records into blocks.
type packer struct {
	partition  *partition
	route      *Route
	salt       uint64   // tells this partition's keys from another's
	headerKeys []string // of the last record, which the next one usually repeats
}

// Keys are compared by hash. A collision only puts two keys in one sequence.
var keySeed = maphash.MakeSeed()

func newPacker(p *partition, route *Route) packer {
	return packer{partition: p, route: route, salt: maphash.Comparable(keySeed, p.tp)}
}

// pack makes a block of the first records: at least one, and as many as fit.
func (k *packer) pack(records []kafka.Record) *block {
	var count, bytes, headers int
	for ; count < min(len(records), blockJobs); count++ {
		size := payloadSize(&records[count])
		if count > 0 && bytes+size > blockBytes {
			break
		}
		bytes += size
		headers += len(records[count].Headers)
	}

	b := &block{partition: k.partition, jobs: make([]job, count), live: count}
	data := make(arena, 0, bytes)
	spare := make([]Header, headers)
	for i := range b.jobs {
		j, r := &b.jobs[i], &records[i]
		j.Topic, j.Partition, j.Offset = k.partition.tp.Topic, k.partition.tp.Partition, r.Offset
		j.Timestamp, j.Attempt = time.UnixMilli(r.Timestamp), 1
		j.Key, j.Value = data.copy(r.Key), data.copy(r.Value)
		if n := len(r.Headers); n > 0 {
			j.Headers, spare = spare[:n:n], spare[n:]
			for i, h := range r.Headers {
				j.Headers[i] = Header{k.headerKey(i, h.Key), data.copy(h.Value)}
			}
		}
		j.block, j.epoch, j.key = b, r.Epoch, k.keyOf(r)
		j.size = int32(jobCost + payloadSize(r) + len(r.Headers)*headerCost)
		j.ignored = k.route.Filter != nil && !k.route.Filter(&j.Message)
		b.cost += int(j.size)
	}
	return b
}

func payloadSize(r *kafka.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

func (k *packer) keyOf(r *kafka.Record) uint64 {
	switch {
	case k.route.Ordering == ByPartition:
		return k.salt | 1
	case k.route.Ordering == ByKey && r.Key != nil:
		return maphash.Bytes(keySeed, r.Key) ^ k.salt | 1
	}
	return 0
}

func (k *packer) headerKey(i int, key []byte) string {
	const remembered, longest = 32, 256
	switch {
	case i >= remembered || len(key) > longest:
		return string(key)
	case k.headerKeys == nil:
		k.headerKeys = make([]string, remembered)
	}
	if k.headerKeys[i] != string(key) {
		k.headerKeys[i] = string(key)
	}
	return k.headerKeys[i]
}

type arena []byte

// copy keeps null apart from empty, and leaves no capacity for an append to spill into.
func (a *arena) copy(b []byte) []byte {
	if b == nil {
		return nil
	}
	from := len(*a)
	*a = append(*a, b...)
	return (*a)[from:len(*a):len(*a)]
}
