package group

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go/protocol/offsetfetch"

	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/offsets"
)

// startAssigned starts the assigned partitions that are not being worked.
func (s *session) startAssigned(ctx context.Context) error {
	s.mu.Lock()
	waiting := slices.DeleteFunc(slices.Collect(maps.Keys(s.assigned)), func(tp kafka.TopicPartition) bool { return s.claims[tp] != nil })
	s.mu.Unlock()
	if len(waiting) == 0 || s.draining.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.SessionTimeout/2)
	defer cancel()

	topics, err := s.client.Describe(ctx, s.config.Topics)
	if err != nil {
		return err
	}
	commits, err := s.coordinator.fetchCommits(ctx, topics, waiting)
	if err != nil {
		return err
	}
	origins := s.origins(topics, commits)

	var starts, atLatest []*proposal
	for _, tp := range waiting {
		p := commits[tp]
		origin := origins[tp.Topic]
		if p.commit.TopicID == 0 { // else it stays, for the fetcher to compare
			p.commit.TopicID = origin.TopicID
		}
		p.commit.Partitions = origin.Partitions
		// A partition that is younger than the group holds only messages that it is owed.
		owed := tp.Partition >= origin.Partitions || origin.TopicID != s.topicIDs[tp.Topic]
		if p.offset < 0 && s.config.StartAtLatest && !owed {
			atLatest = append(atLatest, p)
		} else {
			starts = append(starts, p)
		}
	}
	s.start(starts)
	if err := s.commitLatest(ctx, topics, atLatest); err != nil {
		return err
	}
	s.start(atLatest)
	return nil
}

func (s *session) start(proposals []*proposal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range proposals {
		s.claims[p.tp] = &claim{work: s.config.Start(s.lease, p.tp, p.commit), stored: p.storedCommit}
	}
}

// origins finds each topic's id, and its size when the group first read it.
func (s *session) origins(topics kafka.Topics, commits map[kafka.TopicPartition]*proposal) map[string]offsets.Origin {
	origins := map[string]offsets.Origin{}
	for name, topic := range topics {
		origins[name] = offsets.Origin{TopicID: topic.ID, Partitions: int32(len(topic.Leaders))}
		if s.topicIDs[name] == 0 {
			s.topicIDs[name] = topic.ID
		}
	}
	for tp, p := range commits {
		if origin := origins[tp.Topic]; p.commit.Partitions > 0 {
			origin.Partitions = min(origin.Partitions, p.commit.Partitions)
			origins[tp.Topic] = origin
		}
	}
	return origins
}

// commitLatest fixes where partitions start, so that a crash cannot move it on.
func (s *session) commitLatest(ctx context.Context, topics kafka.Topics, proposals []*proposal) error {
	if len(proposals) == 0 {
		return nil
	}
	var partitions []kafka.TopicPartition
	for _, p := range proposals {
		partitions = append(partitions, p.tp)
	}
	ends, err := s.client.Offsets(ctx, topics, partitions, kafka.Latest)
	if err != nil {
		return err
	}
	s.committing <- struct{}{}
	defer func() { <-s.committing }()
	for _, p := range proposals {
		p.commit.Offset = ends[p.tp]
		p.storedCommit = storedCommit{p.commit.Offset, p.commit.Metadata(s.metadataLimit)}
	}
	return s.send(ctx, proposals)
}

// fetchCommits returns the commits of the given partitions and of all others of
// their topics. Where there is none, the commit's offset is kafka.Earliest.
func (c *coordinator) fetchCommits(ctx context.Context, topics kafka.Topics, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]*proposal, error) {
	counts := map[string]int32{}
	for _, tp := range partitions {
		counts[tp.Topic] = max(counts[tp.Topic], tp.Partition+1, int32(len(topics[tp.Topic].Leaders)))
	}
	request := &offsetfetch.Request{GroupID: c.group}
	for name, count := range counts {
		topic := offsetfetch.RequestTopic{Name: name}
		for partition := range count {
			topic.PartitionIndexes = append(topic.PartitionIndexes, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	reply, err := call(ctx, c, func(r *offsetfetch.Response) int16 { return r.ErrorCode }, request)
	if err != nil {
		return nil, err
	}

	commits := map[kafka.TopicPartition]*proposal{}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Name, Partition: p.PartitionIndex}
			if err := c.explain(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("fetching the commit of %s: %w", tp, err)
			}
			commit := offsets.ParseCommit(p.CommittedOffset, p.ComittedLeaderEpoch, p.Metadata)
			if commit.Offset < 0 {
				commit.Offset = kafka.Earliest
			}
			commits[tp] = &proposal{tp: tp, commit: commit, storedCommit: storedCommit{p.CommittedOffset, p.Metadata}}
		}
	}
	for _, tp := range partitions {
		if commits[tp] == nil {
			return nil, fmt.Errorf("fetching the commit of %s: %w", tp, kafka.ErrUnanswered)
		}
	}
	return commits, nil
}
