package consumer

import (
	"slices"
	"time"

	"sluice.example/sluice/internal/offsets"
)

// staleBacklog is the wait that shows a route to have fetched more than it needs.
const staleBacklog = 250 * time.Millisecond

// An intake is the front of a route. It holds the fetched jobs, lets the partitions
// take turns, and decides who may fetch.
//
// Half of the buffer is common and half is divided among the partitions, so that
// one whose jobs are stuck cannot starve the others.
type intake struct {
	buffer     int
	held       int // cost of all live blocks
	partitions []*partition

	turns   []*partition // those with a backlog that may move
	turn    int
	taken   int  // in this turn
	backlog int  // bytes in the backlogs of turns
	stale   bool // until turns is empty

	refusals  int   // partitions told not to fetch, and not told otherwise since
	gates     gates // as last reviewed
	wakeFetch bool  // set for the shell to see and clear
}

// gates are the route-wide conditions for fetching.
type gates uint8

const (
	backlogShort gates = 1 << iota
	backlogEmpty
	belowHalf
	belowFull
)

func (in *intake) openGates() (open gates) {
	if !in.stale && in.backlog < in.buffer/4 {
		open |= backlogShort
	}
	if len(in.turns) == 0 {
		open |= backlogEmpty
	}
	if in.held < in.buffer/2 {
		open |= belowHalf
	}
	if in.held < in.buffer {
		open |= belowFull
	}
	return open
}

func (in *intake) mayFetch(p *partition) bool {
	switch open := in.openGates(); {
	case p.stopped || p.crowded || open&backlogShort == 0:
		return false
	case open&belowFull == 0:
		return p.held == 0 && open&backlogEmpty != 0
	default:
		return open&belowHalf != 0 || p.held < in.buffer/2/len(in.partitions)
	}
}

// wants is mayFetch for the fetcher, which is woken when a refusal no longer holds.
func (in *intake) wants(p *partition, now time.Duration) bool {
	in.noteStaleness(now)
	wanted := in.mayFetch(p)
	in.setRefused(p, !wanted)
	return wanted
}

func (in *intake) noteStaleness(now time.Duration) {
	if len(in.turns) > 0 && now-in.current().oldestBlock().arrived > staleBacklog {
		in.stale = true
		in.review()
	}
}

func (in *intake) setRefused(p *partition, refused bool) {
	if refused && !p.refused {
		in.refusals++
	} else if !refused && p.refused {
		in.refusals--
	}
	p.refused = refused
}

// review wakes the fetcher if a gate has opened.
func (in *intake) review() {
	open := in.openGates()
	in.wakeFetch = in.wakeFetch || in.refusals > 0 && open&^in.gates != 0
	in.gates = open
}

func (in *intake) reviewPartition(p *partition) {
	if p.refused && in.mayFetch(p) {
		in.setRefused(p, false)
		in.wakeFetch = true
	}
}

// accept adds a block to its partition's backlog, unless the buffer is full. A
// partition that holds nothing may overdraw it by that one block.
func (in *intake) accept(b *block, now time.Duration) bool {
	p := b.partition
	if p.stopped || in.held >= in.buffer && p.held > 0 {
		return false
	}
	b.arrived = now
	in.held += b.cost
	p.held += b.cost
	in.withdraw(p)
	p.append(b)
	in.enrol(p)
	return true
}

// free ends the claim of some of a block's records on the buffer.
func (in *intake) free(b *block, records int) {
	if b.live -= records; b.live == 0 && records > 0 {
		in.held -= b.cost
		b.partition.held -= b.cost
		in.reviewPartition(b.partition)
	}
}

func (in *intake) enrol(p *partition) {
	if p.place == 0 && p.hasBacklog() && !p.crowded {
		in.turns = append(in.turns, p)
		in.backlog += p.backlogBytes
		p.place = len(in.turns)
	}
}

func (in *intake) withdraw(p *partition) {
	if p.place == 0 {
		return
	}
	last := len(in.turns) - 1
	in.turns[last].place = p.place
	in.turns[p.place-1], in.turns[last] = in.turns[last], nil
	in.turns, p.place = in.turns[:last], 0
	in.backlog -= p.backlogBytes
}

func (in *intake) current() *partition {
	if in.turn >= len(in.turns) {
		in.turn = 0
	}
	return in.turns[in.turn]
}

// peek returns the job whose turn it is, or nil.
func (in *intake) peek() *job {
	for len(in.turns) > 0 {
		p := in.current()
		if len(p.unpacked) == 0 {
			in.backlog -= p.first.cost
			p.unpacked = p.shift().unpack()
		}
		j := &p.unpacked[0]
		verdict := offsets.Skip
		if p.route.Filter == nil || p.route.Filter(&j.Message) {
			verdict = p.tracker.Judge(j.Offset)
		}
		switch verdict {
		case offsets.Admit:
			return j
		case offsets.Skip:
			p.tracker.Advance(j.Offset+1, j.epoch)
			in.pop(p)
			in.free(j.block, 1)
		case offsets.Wait:
			p.crowded = true
			in.withdraw(p)
		}
	}
	in.stale = false
	return nil
}

// take makes the job from peek pending. The turn passes on after turnLength of them.
func (in *intake) take(j *job, turnLength int) {
	p := j.partition()
	p.tracker.Add(&j.entry, j.Offset, j.epoch)
	j.entry.Since = j.block.arrived
	in.pop(p)
	if in.taken++; in.taken >= turnLength {
		in.turn, in.taken = in.turn+1, 0
	}
}

func (in *intake) pop(p *partition) {
	if p.unpacked = p.unpacked[1:]; !p.hasBacklog() {
		p.unpacked = nil
		in.withdraw(p)
		in.stale = in.stale && len(in.turns) > 0
		p.catchUp()
	}
}

// done lets a job's offset be committed.
func (in *intake) done(j *job) {
	p := j.partition()
	p.tracker.Done(&j.entry)
	in.free(j.block, 1)
	if p.crowded {
		p.crowded = false
		in.enrol(p)
	}
}

// dropBacklog forgets a partition's backlog from an offset on.
func (in *intake) dropBacklog(p *partition, from int64) {
	in.withdraw(p)
	p.crowded = false
	for n := len(p.unpacked); n > 0 && p.unpacked[n-1].Offset >= from; n-- {
		in.free(p.unpacked[n-1].block, 1)
		p.unpacked = p.unpacked[:n-1]
	}
	var kept []*block
	for p.first != nil {
		b := p.shift()
		b.records = slices.DeleteFunc(b.records, func(r packedRecord) bool { return r.offset >= from })
		if in.free(b, b.live-len(b.records)); b.live > 0 {
			kept = append(kept, b)
		}
	}
	for _, b := range kept {
		p.append(b)
	}
	in.enrol(p)
	in.stale = in.stale && len(in.turns) > 0
}

// remove stops a partition. Its backlog was never pending, so the commit stays below it.
func (in *intake) remove(p *partition) {
	p.stopped = true
	in.dropBacklog(p, 0)
	in.setRefused(p, false)
	in.partitions = slices.DeleteFunc(in.partitions, func(other *partition) bool { return other == p })
	in.wakeFetch = true // the others' shares have grown
}
