package group

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"sluice.example/sluice/internal/retry"
)

const watchInterval = 3 * time.Second

// A watch is the topics that an assignment was made from, with their digest then.
type watch struct {
	topics []string
	digest uint32
}

// digest sums up topics and their partition counts. It is never 0.
func digest(topics []string, counts map[string]int) uint32 {
	var text []byte
	for _, topic := range slices.Sorted(slices.Values(topics)) {
		text = fmt.Appendf(text, "%s:%d,", topic, counts[topic])
	}
	return crc32.ChecksumIEEE(text) | 1
}

func (s *session) partitionCounts(ctx context.Context, names []string) (map[string]int, error) {
	topics, err := s.client.Describe(ctx, names)
	counts := map[string]int{}
	for name, topic := range topics {
		counts[name] = len(topic.Leaders)
	}
	return counts, err
}

// watchTopics asks for a rebalance when the assignment no longer fits the topics.
func (s *session) watchTopics() {
	ctx := s.lease.ctx
	for retry.Sleep(ctx, watchInterval) {
		s.mu.Lock()
		watches, round := s.watches, s.round
		s.mu.Unlock()
		outdated := slices.ContainsFunc(watches, func(w watch) bool {
			counts, err := s.partitionCounts(ctx, w.topics)
			return err == nil && digest(w.topics, counts) != w.digest
		})
		s.mu.Lock()
		outdated = outdated && s.settledSince(round)
		s.mu.Unlock()
		if outdated {
			s.log.Info("the topics have changed; rebalancing")
			s.askToRejoin()
		}
	}
}
