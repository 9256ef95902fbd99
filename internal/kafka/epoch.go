package kafka

import (
	"context"

	"github.com/segmentio/kafka-go/protocol"
)

// These are OffsetForLeaderEpoch version 3, which kafka-go lacks.
type (
	epochRequest struct {
		ReplicaID int32        `kafka:"min=v3,max=v3"`
		Topics    []epochTopic `kafka:"min=v3,max=v3"`
	}
	epochTopic struct {
		Name       string           `kafka:"min=v3,max=v3"`
		Partitions []epochPartition `kafka:"min=v3,max=v3"`
	}
	epochPartition struct {
		Partition, CurrentLeaderEpoch, LeaderEpoch int32 `kafka:"min=v3,max=v3"`
	}
	epochReply struct {
		ThrottleTimeMs int32 `kafka:"min=v3,max=v3"`
		Topics         []struct {
			Name       string `kafka:"min=v3,max=v3"`
			Partitions []struct {
				ErrorCode              int16 `kafka:"min=v3,max=v3"`
				Partition, LeaderEpoch int32 `kafka:"min=v3,max=v3"`
				EndOffset              int64 `kafka:"min=v3,max=v3"`
			} `kafka:"min=v3,max=v3"`
		} `kafka:"min=v3,max=v3"`
	}
)

func (*epochRequest) ApiKey() protocol.ApiKey { return protocol.OffsetForLeaderEpoch } //nolint:revive // kafka-go's name

func init() { protocol.Register(new(epochRequest), new(epochRequest)) }

// validate checks that the leader's log still holds what the cursors have read.
func (l *lane) validate(ctx context.Context, cursors []*Cursor) error {
	if len(cursors) == 0 {
		return nil
	}
	reply, err := Call[epochReply](ctx, l.client, l.addr, &epochRequest{
		ReplicaID: consumerReplica,
		Topics: ByTopic(cursors, (*Cursor).topic,
			func(c *Cursor) epochPartition { return epochPartition{c.tp.Partition, c.leader.Epoch, c.Seen.Epoch} },
			func(name string, partitions []epochPartition) epochTopic { return epochTopic{name, partitions} }),
	})
	if err != nil {
		return err
	}
	unanswered := byPartition(cursors)
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			tp := TopicPartition{topic.Name, p.Partition}
			switch c, err := unanswered[tp], topicError(p.ErrorCode, "Describe", topic.Name); {
			case c == nil:
			case err != nil:
				c.hold(err)
			default:
				c.validate(Position{p.EndOffset, p.LeaderEpoch})
			}
			delete(unanswered, tp)
		}
	}
	for _, c := range unanswered {
		c.hold(ErrUnanswered)
	}
	return nil
}
