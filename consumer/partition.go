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

	backlog      jobList
	backlogBytes int
	place        int // in intake.turns, from 1; 0 if it is not there
	held         int // its part of intake.held
	busy         int // its part of dispatcher.busy

	crowded bool // the commit metadata has no room for another pending offset
	refused bool
	fault   string // why it cannot be read any further
	stopped bool
	quiet   chan<- struct{} // signalled when stopped and not busy
}

// catchUp counts the offsets that hold no message as done, once all before them are taken.
func (p *partition) catchUp() {
	if p.backlog.front == nil && !p.stopped {
		p.tracker.Advance(p.fetched.Offset, p.fetched.Epoch)
	}
}

// A claim joins a partition to the fetcher, as its kafka.Sink, and to the group,
// as its group.Work.
type claim struct {
	*partition
	runner *runner
	packer packer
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
		b := c.packer.pack(rest)
		c.blocks, rest = append(c.blocks, b), rest[len(b.jobs):]
	}
	d := c.runner.lock()
	defer c.runner.dispatchAndUnlock()
	for _, b := range c.blocks {
		if !d.accept(b, d.now) {
			next = kafka.Position{Offset: records[taken].Offset, Epoch: records[taken].Epoch}
			break
		}
		taken += len(b.jobs)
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
