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
	found := findings{}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			found[TopicPartition{topic.Name, p.Partition}] = finding{Position{p.EndOffset, p.LeaderEpoch}, p.ErrorCode}
		}
	}
	for _, c := range cursors {
		if epochEnd, err := found.of(c.tp); err != nil {
			c.hold(err)
		} else {
			c.validate(epochEnd)
		}
	}
	return nil
}
