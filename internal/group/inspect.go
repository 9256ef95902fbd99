package group

import (
	"context"
	"errors"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	heartbeats "github.com/segmentio/kafka-go/protocol/heartbeat"

	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/offsets"
	"sluice.example/sluice/internal/retry"
)

// Commits reads a group's commits on a topic, by partition, without joining it.
func Commits(ctx context.Context, client *kafka.Client, group, topic string) (map[int32]offsets.Commit, error) {
	topics, err := client.Check(ctx, []string{topic})
	if err != nil {
		return nil, err
	}
	c, commits := &coordinator{client: client, group: group}, map[int32]offsets.Commit{}
	return commits, patiently(ctx, func() error {
		fetched, err := c.fetchCommits(ctx, topics, []kafka.TopicPartition{{Topic: topic}})
		if errors.Is(err, kafkago.GroupIdNotFound) {
			return nil
		}
		for tp, p := range fetched {
			commits[tp.Partition] = p.commit
		}
		return err
	})
}

// CheckAccess reports whether a member could take part in a group. It sends the
// heartbeat of a member that does not exist, which needs the same ACL and disturbs nobody.
func CheckAccess(ctx context.Context, client *kafka.Client, group string) error {
	c := &coordinator{client: client, group: group}
	err := patiently(ctx, func() error {
		_, err := call(ctx, c, (*heartbeatReply).code, &heartbeats.Request{GroupID: group, MemberID: "sluice-check"})
		return err
	})
	if errors.Is(err, kafkago.UnknownMemberId) || errors.Is(err, kafkago.GroupIdNotFound) {
		return nil
	}
	return err
}

// patiently waits a little for a coordinator, which a cluster makes for its first group.
func patiently(ctx context.Context, request func() error) error {
	for tries := 1; ; tries++ {
		err := request()
		if code, _ := errors.AsType[kafkago.Error](err); !code.Temporary() || tries == 50 || !retry.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
}
