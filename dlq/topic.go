package dlq

import (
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
	headerRoom       = 4 << 10
)

// ensureTopic creates the dead-letter topic if it is missing, and describes it.
func (w *Writer) ensureTopic(ctx context.Context, sources []string) (kafka.Topics, error) {
	names := []string{w.topic}
	var pacer retry.Pacer
	for {
		topics, err := w.client.Describe(ctx, names)
		if err == nil {
			err = topics.Err(names)
			if errors.Is(topics[w.topic].Err, kafkago.UnknownTopicOrPartition) {
				if err = w.create(ctx, sources); err == nil {
					return w.client.Await(ctx, w.log, names)
				}
			}
		}
		if err == nil || errors.Is(err, kafka.ErrMisconfigured) || errors.Is(err, kafkago.InvalidTopic) {
			return topics, err
		}
		if !pacer.Wait(ctx, w.log, "waiting for the dead-letter topic", err) {
			return nil, ctx.Err()
		}
	}
}

func (w *Writer) create(ctx context.Context, sources []string) error {
	largest := 0
	for _, source := range sources {
		limit, err := w.client.SizeLimit(ctx, source)
		if errors.Is(err, kafka.ErrMisconfigured) {
			w.log.Warn("cannot learn how large a source's records may be; assuming Kafka's default", zap.Error(err))
			limit = defaultSizeLimit
		} else if err != nil {
			return err
		}
		largest = max(largest, limit)
	}
	// Twice, because the limit is on compressed bytes and a producer may have
	// compressed a record better than the writer does.
	room := min(2*int64(max(largest, defaultSizeLimit))+headerRoom, math.MaxInt32)
	err := w.client.CreateTopic(ctx, w.topic, map[string]string{
		"cleanup.policy":  "delete",
		"retention.ms":    strconv.FormatInt(retention.Milliseconds(), 10),
		kafka.SizeSetting: strconv.FormatInt(room, 10),
	})
	if err != nil {
		return fmt.Errorf("it does not exist and cannot be created: %w", err)
	}
	w.log.Info("created the dead-letter topic")
	return nil
}
