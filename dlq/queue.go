package dlq

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"

	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/retry"
)

const batchBytes = 512 << 10

// A queue writes the letters of one partition in order, a batch at a time, and packs
// the next batch meanwhile. It has goroutines only while it has letters.
type queue struct {
	*Writer
	tp kafka.TopicPartition
	// refused takes the letters that the broker turns down for what they are, so that
	// they hold up no others. It has none itself, and tries its letters one by one.
	refused *queue
	codec   compress.Compression

	writing sync.Mutex // locked by the packer, and unlocked when that parcel is through
	pacer   retry.Pacer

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
		q.wg.Go(q.run)
	}
}

func (q *queue) run() {
	for letters := q.take(); len(letters) > 0; letters = q.take() {
		p := pack(letters, q.codec)
		q.writing.Lock()
		q.wg.Go(func() {
			defer q.writing.Unlock()
			q.write(p)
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
func (q *queue) write(p *parcel) {
	defer p.release()
	for {
		letters := slices.DeleteFunc(p.letters, q.giveUp)
		if len(letters) < len(p.letters) {
			q.rewrite(letters)
			return
		}
		err := q.produce(p.sealed)
		switch refusal := explainRefusal(err); {
		case err == nil:
			q.pacer.Succeed()
			for _, letter := range letters {
				letter.done(nil)
			}
		case refusal == nil:
			q.pause(cmp.Or(q.refresh(q.ctx), err))
			continue
		case len(letters) > 1:
			q.rewrite(letters[:len(letters)/2])
			q.rewrite(letters[len(letters)/2:])
		case q.refused != nil:
			q.refused.add(letters[0])
		default:
			m := letters[0].Message
			q.pause(fmt.Errorf("offset %d of %s/%d (about %d bytes): %w", m.Offset, m.Topic, m.Partition, letters[0].size(), refusal))
			q.add(letters[0])
		}
		return
	}
}

func (q *queue) rewrite(letters []*pending) {
	if len(letters) > 0 {
		q.write(pack(letters, q.codec))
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

func (q *queue) produce(sealed []byte) error {
	known, tp := *q.known.Load(), q.tp
	tp.Partition %= int32(len(known[q.topic].Leaders)) // a recreated topic may have fewer
	return q.client.Produce(q.ctx, known.Leader(tp), tp, sealed)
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
