package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"go.uber.org/zap"

	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/retry"
)

const (
	retention        = 30 * 24 * time.Hour
	defaultSizeLimit = 1048588 // Kafka's
)

// HeaderRoom is more than a letter's own headers take.
const HeaderRoom = 4 << 10

// RoomFor returns the max.message.bytes that a dead-letter topic needs for a source
// with the given one. It doubles that, because the limit is on compressed bytes and
// a producer may have compressed a record better than the writer does.
func RoomFor(sourceLimit int) int {
	return int(min(2*int64(max(sourceLimit, defaultSizeLimit))+HeaderRoom, math.MaxInt32))
}

// awaitTopic is refresh, until it succeeds or waiting cannot help.
func (w *Writer) awaitTopic(ctx context.Context) error {
	var pacer retry.Pacer
	for {
		err := w.refresh(ctx)
		if err == nil || errors.Is(err, kafka.ErrMisconfigured) || errors.Is(err, kafkago.InvalidTopic) {
			return err
		}
		if !pacer.Wait(ctx, w.log, "waiting for the dead-letter topic", err) {
			return ctx.Err()
		}
	}
}

// refresh finds the topic's leaders. It creates the topic whenever that is missing,
// since people empty one by deleting it.
func (w *Writer) refresh(ctx context.Context) error {
	names := []string{w.topic}
	topics, err := w.client.Describe(ctx, names)
	if err = cmp.Or(err, topics.Err(names)); errors.Is(err, kafka.ErrNoTopic) {
		if err = w.create(ctx); err == nil {
			topics, err = w.client.Await(ctx, w.log, names)
		}
	}
	if err == nil {
		w.known.Store(&topics)
	}
	return err
}

func (w *Writer) create(ctx context.Context) error {
	largest := 0
	for _, source := range w.sources {
		limit, err := w.client.SizeLimit(ctx, source)
		if errors.Is(err, kafka.ErrMisconfigured) {
			w.log.Warn("cannot learn how large a source's records may be; assuming Kafka's default", zap.Error(err))
			limit = defaultSizeLimit
		} else if err != nil {
			return err
		}
		largest = max(largest, limit)
	}
	err := w.client.CreateTopic(ctx, w.topic, map[string]string{
		"cleanup.policy":  "delete",
		"retention.ms":    strconv.FormatInt(retention.Milliseconds(), 10),
		kafka.SizeSetting: strconv.Itoa(RoomFor(largest)),
	})
	if err != nil {
		return fmt.Errorf("it does not exist and cannot be created: %w", err)
	}
	w.log.Info("created the dead-letter topic")
	return nil
}
