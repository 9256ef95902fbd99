package e2e

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These tests give replies that Kafka's protocol allows and a healthy broker seldom sends.

// answerWhile makes the fake brokers give the replies for which fill is true.
func answerWhile[Reply kmsg.Response](s *scene, key kmsg.Key, fill func(Reply) bool) {
	s.Fake.ControlKey(int16(key), func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.Fake.KeepControl()
		reply := request.ResponseKind().(Reply)
		return reply, nil, fill(reply)
	})
}

func TestBrokerThatIsStartingIsNotBelieved(t *testing.T) {
	s := fakeScene(t, 1)
	records := s.produce(keyed(10, 10))
	var started atomic.Bool
	answerWhile(s, kmsg.Metadata, func(*kmsg.MetadataResponse) bool { return !started.Load() })
	daemon := s.start()
	wantText(t, daemon.log.line(t, "broker 127.0.0.1"), "waiting for the brokers", "still starting")
	started.Store(true)
	s.awaitNoLag()
	s.app.wantExactly(records)
}

func TestUnansweredValidationIsPaced(t *testing.T) {
	s := fakeScene(t, 1)
	records := s.produce(keyed(10, 10))
	daemon := s.start()
	s.awaitNoLag()

	var asked atomic.Int32
	answerWhile(s, kmsg.OffsetForLeaderEpoch, func(*kmsg.OffsetForLeaderEpochResponse) bool { return asked.Add(1) <= 5 })
	must(t, s.Fake.MoveTopicPartition(s.topic, 0, (s.Fake.LeaderFor(s.topic, 0)+1)%3))
	records = append(records, s.produce(keyed(10, 10))...)
	s.awaitNoLag()
	s.app.wantExactly(records)
	daemon.stop(0)
	wantText(t, daemon.log.String(), "cannot fetch the partition")
}

// A broker's replica selector may answer with no records and the replica to ask instead.
func TestLeaderIsNotAskedToChooseAReplica(t *testing.T) {
	s := fakeScene(t, 1)
	records := s.produce(keyed(10, 10))
	follower := (s.Fake.LeaderFor(s.topic, 0) + 1) % 3
	answerWhile(s, kmsg.Fetch, func(reply *kmsg.FetchResponse) bool {
		fetchReply(s, reply, nil)
		reply.Topics[0].Partitions[0].PreferredReadReplica = follower
		return reply.Version >= 11
	})
	s.start()
	s.awaitNoLag()
	s.app.wantExactly(records)
}

// Kafka 3 says that a commit is too large, and Kafka 4 only that it failed.
func TestCommitIsSplitToFitTheBroker(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.InvalidCommitOffsetSize, kerr.UnknownServerError} {
		t.Run(refusal.Message, func(t *testing.T) {
			s := fakeScene(t, 20)
			s.produce(keyed(500, 500))
			s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: refusal, Count: -1, When: func(r kmsg.Request) bool {
				return len(r.(*kmsg.OffsetCommitRequest).Topics[0].Partitions) > 3
			}})
			daemon := s.start("kafka.commit_interval=1h")
			s.app.awaitHandled(500)
			daemon.stop(0)
			s.awaitNoLag()
		})
	}
}

func TestControllerListenerIsNamed(t *testing.T) {
	s := fakeScene(t, 1)
	answerWhile(s, kmsg.ApiVersions, func(reply *kmsg.ApiVersionsResponse) bool {
		reply.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: int16(kmsg.Metadata), MaxVersion: 13}}
		return reply.Version == 0
	})
	s.start().wantRefusal(1, "controller", "kafka.brokers")
}
