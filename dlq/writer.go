package dlq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"go.uber.org/zap"

	"sluice.example/sluice/consumer"
	"sluice.example/sluice/internal/kafka"
)

// A Writer is the [consumer.DeadLetterWriter] for a Kafka topic. It writes in
// compressed batches, waits for all replicas, and retries for as long as it takes.
type Writer struct {
	client *kafka.Client
	topic  string
	log    *zap.Logger

	ctx    context.Context // ends on Close
	cancel context.CancelFunc
	wg     sync.WaitGroup
	known  atomic.Pointer[kafka.Topics]
	errors atomic.Uint64

	// These do not change after Open.
	sources    []string // whose records a letter must have room for
	partitions []int    // 0 to n-1, as the balancer takes them
	queues     []*queue // by partition
}

// NewWriter returns a Writer for one route. The log may be nil.
func NewWriter(cluster consumer.Cluster, topic string, log *zap.Logger) *Writer {
	w := &Writer{client: kafka.NewClient(kafka.Config(cluster)), topic: topic, log: orNop(log).With(zap.String("dlq", topic))}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	return w
}

// Share names the sources of other routes that write to the same topic, since
// whichever writer creates it must leave room for them all. Call it before Open.
func (w *Writer) Share(sources ...string) { w.sources = append(w.sources, sources...) }

// Open creates the topic if it is missing, with room for the records of the sources.
func (w *Writer) Open(ctx context.Context, sources []string) error {
	if slices.Contains(sources, w.topic) {
		return fmt.Errorf("dead-letter topic %q is also a source of its route, so letters would come back", w.topic)
	}
	w.Share(sources...)
	if err := w.awaitTopic(ctx); err != nil {
		return fmt.Errorf("dead-letter topic %q: %w", w.topic, err)
	}
	for partition := range (*w.known.Load())[w.topic].Leaders {
		tp := kafka.TopicPartition{Topic: w.topic, Partition: int32(partition)}
		w.partitions = append(w.partitions, partition)
		refused := &queue{Writer: w, tp: tp, codec: compress.Zstd} // slower, but a letter may fit only this way
		w.queues = append(w.queues, &queue{Writer: w, tp: tp, codec: compress.Snappy, refused: refused})
	}
	return nil
}

// Write implements [consumer.DeadLetterWriter].
func (w *Writer) Write(ctx context.Context, letter consumer.Letter, done func(error)) {
	m := letter.Message
	partition := int(m.Partition) % len(w.queues)
	if m.Key != nil {
		partition = kafkago.Murmur2Balancer{}.Balance(kafkago.Message{Key: m.Key}, w.partitions...)
	}
	w.queues[partition].add(&pending{Letter: letter, ctx: ctx, done: done, failedAt: time.Now()})
}

// Errors returns how many writes have failed.
func (w *Writer) Errors() uint64 { return w.errors.Load() }

// Close gives up on the letters that are not yet written.
func (w *Writer) Close() {
	w.cancel()
	w.wg.Wait()
	w.client.Close()
}

func orNop(log *zap.Logger) *zap.Logger { return cmp.Or(log, zap.NewNop()) }
