package group

import (
	"encoding/binary"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/consumer"

	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/wire"
)

const assignorName = "cooperative-sticky"

// A subscription is what a member tells the leader.
type subscription struct {
	topics     []string
	owned      []kafka.TopicPartition
	generation int32 // in which it owned them
}

// An assignment is what the leader tells a member.
type assignment struct {
	partitions []kafka.TopicPartition
	digest     uint32 // of the member's topics as the leader saw them; 0 from other clients
}

// encode writes version 2, which is kafka-go's version 1 and then the generation.
// The user data is the generation too, as Java's assignor expects.
func (s subscription) encode() []byte {
	generation := binary.BigEndian.AppendUint32(nil, uint32(s.generation))
	return append(marshal(consumer.Subscription{
		Version: 2, Topics: s.topics, UserData: generation, OwnedPartitions: byTopic(s.owned),
	}), generation...)
}

func (a assignment) encode() []byte {
	return marshal(consumer.Assignment{
		Version: 1, AssignedPartitions: byTopic(a.partitions), UserData: binary.BigEndian.AppendUint32(nil, a.digest),
	})
}

func marshal(message any) []byte {
	encoded, _ := protocol.Marshal(1, message) // writing to memory cannot fail
	return encoded
}

func byTopic(partitions []kafka.TopicPartition) []consumer.TopicPartition {
	return kafka.ByTopic(partitions,
		func(tp kafka.TopicPartition) string { return tp.Topic },
		func(tp kafka.TopicPartition) int32 { return tp.Partition },
		func(name string, ids []int32) consumer.TopicPartition {
			return consumer.TopicPartition{Topic: name, Partitions: ids}
		})
}

// decodeSubscription reads any version, since each only adds to the one before.
func decodeSubscription(data []byte) (subscription, error) {
	r := wire.NewReader(data)
	version := r.Int16()
	s := subscription{generation: noGeneration}
	for range r.Array() {
		s.topics = append(s.topics, r.Text())
	}
	if userData := r.Bytes(); len(userData) == 4 {
		s.generation = int32(binary.BigEndian.Uint32(userData))
	}
	if version >= 1 {
		s.owned = readPartitions(&r)
	}
	if version >= 2 {
		s.generation = max(s.generation, r.Int32())
	}
	if r.Err() != nil {
		return subscription{}, r.Err()
	}
	return s, nil
}

func decodeAssignment(data []byte) (a assignment, err error) {
	if len(data) == 0 { // a member that the leader left out
		return a, nil
	}
	r := wire.NewReader(data)
	r.Int16() // version
	a.partitions = readPartitions(&r)
	if userData := r.Bytes(); len(userData) == 4 {
		a.digest = binary.BigEndian.Uint32(userData)
	}
	return a, r.Err()
}

func readPartitions(r *wire.Reader) (partitions []kafka.TopicPartition) {
	for range r.Array() {
		topic := r.Text()
		for range r.Array() {
			if id := r.Int32(); id >= 0 {
				partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: id})
			}
		}
	}
	return partitions
}
