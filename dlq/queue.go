package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"

	"sluice.example/sluice/consumer"
	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/retry"
)

const batchBytes = 512 << 10

var batches = sync.Pool{New: func() any { return new(kafka.Batch) }}

type pending struct {
	consumer.Letter
	ctx      context.Context
	done     func(error)
	failedAt time.Time
}

func (p *pending) size() int {
	const added = 256
	size := added + len(p.Message.Key) + len(p.Message.Value)
	for _, h := range p.Message.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// A queue writes the letters of one partition in order, a batch at a time. It has a
// goroutine only while it has letters.
type queue struct {
	*Writer
	tp kafka.TopicPartition
	// refused takes the letters that the broker turns down for what they are, so that
	// they hold up no others. It has none itself, and tries its letters one by one.
	refused *queue
	pacer   retry.Pacer
	encoder

	mu      sync.Mutex
	letters []*pending
	running bool
}

func (q *queue) add(letter *pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.letters = append(q.letters, letter)
	if !q.running {
		q.running = true
		q.wg.Go(func() {
			for batch := q.take(); len(batch) > 0; batch = q.take() {
				q.write(batch)
			}
		})
	}
}

func (q *queue) take() []*pending {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(1, len(q.letters))
	for size := 0; q.refused != nil && n < len(q.letters) && size < batchBytes; n++ {
		size += q.letters[n-1].size()
	}
	batch := slices.Clone(q.letters[:n])
	clear(q.letters[:n])
	q.letters, q.running = q.letters[n:], n > 0
	return batch
}

// write returns once each letter is stored, given up on or moved to refused.
func (q *queue) write(batch []*pending) {
	for {
		if batch = slices.DeleteFunc(batch, q.giveUp); len(batch) == 0 {
			return
		}
		err := q.produce(batch)
		switch refusal := explainRefusal(err); {
		case err == nil:
			q.pacer.Succeed()
			for _, letter := range batch {
				letter.done(nil)
			}
			return
		case refusal == nil:
			q.pause(cmp.Or(q.refresh(), err))
		case len(batch) > 1:
			q.write(batch[:len(batch)/2])
			batch = batch[len(batch)/2:]
		case q.refused != nil:
			q.refused.add(batch[0])
			return
		default:
			m := batch[0].Message
			q.pause(fmt.Errorf("offset %d of %s/%d (about %d bytes): %w", m.Offset, m.Topic, m.Partition, batch[0].size(), refusal))
			q.add(batch[0])
			return
		}
	}
}

func (q *queue) giveUp(letter *pending) bool {
	err := cmp.Or(letter.ctx.Err(), q.ctx.Err())
	if err != nil {
		letter.done(err)
	}
	return err != nil
}

func (q *queue) pause(err error) {
	q.errors.Add(1)
	q.pacer.Wait(q.ctx, q.log, "cannot write a dead letter; its message stays uncommitted", err)
}

func (q *queue) produce(batch []*pending) error {
	records := batches.Get().(*kafka.Batch)
	defer batches.Put(records)
	records.Reset()
	for _, letter := range batch {
		records.Add(q.encode(&letter.Letter, letter.failedAt))
	}
	codec := compress.Snappy
	if q.refused == nil {
		codec = compress.Zstd // slower, but the letter may fit only this way
	}
	known, tp := *q.known.Load(), q.tp
	tp.Partition %= int32(max(len(known[q.topic].Leaders), 1)) // a recreated topic may have fewer
	return q.client.Produce(q.ctx, known.Leader(tp), tp, records, codec)
}

// explainRefusal returns the fix for an error that is about the letters themselves,
// and nil for any other.
func explainRefusal(err error) error {
	switch {
	case errors.Is(err, kafkago.MessageSizeTooLarge), errors.Is(err, kafkago.RecordListTooLarge):
		return errors.New("it is too large: raise " + kafka.SizeSetting + " of the dead-letter topic")
	case errors.Is(err, kafkago.InvalidRecord):
		return errors.New("the broker calls it invalid: set cleanup.policy of the dead-letter topic to delete")
	case errors.Is(err, kafkago.InvalidTimestamp):
		return errors.New("its timestamp is refused: check this host's clock and the dead-letter topic's message.timestamp settings")
	}
	return nil
}
