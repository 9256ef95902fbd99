package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol/listoffsets"
)

// Latest asks [Client.Offsets] for the last stable offset.
const Latest = -1

// Offsets returns, for each partition, the first offset at or after a time in Unix
// milliseconds (-1 if there is none), or its [Earliest] or [Latest] offset.
func (c *Client) Offsets(ctx context.Context, topics Topics, partitions []TopicPartition, when int64) (map[TopicPartition]int64, error) {
	byLeader := map[string][]*Cursor{}
	for _, tp := range partitions {
		leader := topics.Leader(tp)
		if leader.Addr == "" {
			return nil, fmt.Errorf("partition %s has no leader", tp)
		}
		byLeader[leader.Addr] = append(byLeader[leader.Addr], &Cursor{tp: tp, leader: leader})
	}
	offsets := map[TopicPartition]int64{}
	var failures []error
	for addr, cursors := range byLeader {
		err := c.listOffsets(ctx, addr, cursors, when, func(cursor *Cursor, offset int64, err error) {
			if offsets[cursor.tp] = offset; err != nil {
				failures = append(failures, fmt.Errorf("partition %s: %w", cursor.tp, err))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if len(failures) > 0 {
		return nil, failures[0]
	}
	return offsets, nil
}

// listOffsets calls answer once for each cursor, unless the request fails.
func (c *Client) listOffsets(ctx context.Context, addr string, cursors []*Cursor, when int64, answer func(*Cursor, int64, error)) error {
	if len(cursors) == 0 {
		return nil
	}
	reply, err := Call[listoffsets.Response](ctx, c, addr, &listoffsets.Request{
		ReplicaID:      consumerReplica,
		IsolationLevel: readCommitted,
		Topics: ByTopic(cursors, (*Cursor).topic,
			func(c *Cursor) listoffsets.RequestPartition {
				return listoffsets.RequestPartition{Partition: c.tp.Partition, CurrentLeaderEpoch: c.leader.Epoch, Timestamp: when}
			},
			func(name string, partitions []listoffsets.RequestPartition) listoffsets.RequestTopic {
				return listoffsets.RequestTopic{Topic: name, Partitions: partitions}
			}),
	})
	if err != nil {
		return err
	}
	found := findings{}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			found[TopicPartition{topic.Topic, p.Partition}] = finding{Position{p.Offset, p.LeaderEpoch}, p.ErrorCode}
		}
	}
	for _, cursor := range cursors {
		at, err := found.of(cursor.tp)
		answer(cursor, at.Offset, err)
	}
	return nil
}

// A finding is a leader's answer to a question about a place in a partition.
type finding struct {
	Position
	code int16
}

type findings map[TopicPartition]finding

func (f findings) of(tp TopicPartition) (Position, error) {
	found, answered := f[tp]
	if !answered {
		return Position{}, ErrUnanswered
	}
	return found.Position, topicError(found.code, "Describe", tp.Topic)
}

// learnEnds keeps the lag of paused partitions true.
func (l *lane) learnEnds(ctx context.Context) error {
	return l.client.listOffsets(ctx, l.addr, l.watching, Latest, func(c *Cursor, end int64, err error) {
		if c.heard = time.Now(); err == nil {
			c.end.Store(end)
		}
	})
}

func (l *lane) findLogStarts(ctx context.Context, cursors []*Cursor) error {
	// Only validation can tell a truncated log from an offset that was never in it.
	cursors = slices.DeleteFunc(cursors, (*Cursor).needsValidation)
	return l.client.listOffsets(ctx, l.addr, cursors, Earliest, func(c *Cursor, start int64, err error) {
		if err != nil {
			c.hold(err)
			return
		}
		c.placeAt(start)
	})
}
