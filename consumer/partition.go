package consumer

import (
	"cmp"
	"slices"

	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/offsets"
)

// A partition is one claim on a Kafka partition, from its assignment until it stops.
type partition struct {
	tp      kafka.TopicPartition
	scope   *scope
	cursor  *kafka.Cursor
	tracker *offsets.Tracker
	fetched kafka.Position // all below is in the backlog or has passed through it

	route      *Route // its Capacity is not kept current
	salt       uint64 // tells this partition's keys from another's
	headerKeys [16]string

	// The backlog is unpacked, and then the blocks from first to last.
	unpacked     []job
	first, last  *block
	backlogBytes int // of those blocks
	place        int // in intake.turns, from 1; 0 if it is not there
	held         int // its part of intake.held
	busy         int // its part of dispatcher.busy

	crowded bool // the commit metadata has no room for another pending offset
	refused bool
	fault   string // why it cannot be read any further
	stopped bool
	quiet   chan<- struct{} // signalled when stopped and not busy
}

func (p *partition) hasBacklog() bool { return len(p.unpacked) > 0 || p.first != nil }

func (p *partition) oldestBlock() *block {
	if len(p.unpacked) > 0 {
		return p.unpacked[0].block
	}
	return p.first
}

func (p *partition) append(b *block) {
	if p.first == nil {
		p.first = b
	} else {
		p.last.next = b
	}
	p.last = b
	p.backlogBytes += b.cost
}

func (p *partition) shift() *block {
	b := p.first
	if p.first, b.next = b.next, nil; p.first == nil {
		p.last = nil
	}
	p.backlogBytes -= b.cost
	return b
}

// catchUp counts the offsets that hold no message as done, once all before them are taken.
func (p *partition) catchUp() {
	if !p.hasBacklog() && !p.stopped {
		p.tracker.Advance(p.fetched.Offset, p.fetched.Epoch)
	}
}

// A claim joins a partition to the fetcher, as its kafka.Sink, and to the group,
// as its group.Work.
type claim struct {
	*partition
	runner *runner
	end    int64    // from Route.Until
	blocks []*block // reused by Deliver
}

func (c *claim) Wanted() bool {
	d := c.runner.lock()
	defer c.runner.unlock()
	return !d.draining && c.fetched.Offset < c.end && d.wants(c.partition, d.now)
}

func (c *claim) Deliver(records []kafka.Record, next kafka.Position) (taken int) {
	if next.Offset > c.end {
		beyond, _ := slices.BinarySearchFunc(records, c.end, func(r kafka.Record, end int64) int { return cmp.Compare(r.Offset, end) })
		records, next.Offset = records[:beyond], c.end
	}
	for rest := records; len(rest) > 0; { // copied before locking, so that workers go on meanwhile
		b := c.pack(rest)
		c.blocks, rest = append(c.blocks, b), rest[b.live:]
	}
	d := c.runner.lock()
	defer c.runner.dispatchAndUnlock()
	for _, b := range c.blocks {
		if !d.accept(b, d.now) {
			next = kafka.Position{Offset: records[taken].Offset, Epoch: records[taken].Epoch}
			break
		}
		taken += b.live
	}
	clear(c.blocks)
	c.blocks, c.fetched = c.blocks[:0], next
	c.catchUp()
	return taken
}

func (c *claim) Expired(from, to int64) {
	d := c.runner.lock()
	defer c.runner.unlock()
	d.meter.expired += uint64(to - from)
}

func (c *claim) Rewound(to kafka.Position, topicID uint32) {
	d := c.runner.lock()
	defer c.runner.dispatchAndUnlock()
	if c.stopped {
		return
	}
	d.dropBacklog(c.partition, to.Offset)
	c.tracker.Rewind(to.Offset, to.Epoch, topicID)
	if to.Offset < c.fetched.Offset {
		c.fetched = to
	}
}

func (c *claim) Unreadable(err error) {
	c.runner.lock()
	defer c.runner.unlock()
	c.fault = err.Error()
}

func (c *claim) Stop(quiet chan<- struct{}) {
	d := c.runner.lock()
	defer c.runner.dispatchAndUnlock()
	c.cursor.Close()
	d.stop(c.partition, quiet)
}

func (c *claim) Progress() (offsets.Commit, bool) {
	c.runner.lock()
	defer c.runner.unlock()
	return c.tracker.Commit(), c.stopped && c.busy == 0
}
