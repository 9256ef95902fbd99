package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice.example/sluice/internal/kafkatest"
)

// peakMiB returns the most memory that the process has had resident.
func (p *process) peakMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(p.t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(line, &kib)
	must(p.t, err)
	return kib >> 10
}

func TestEverythingIsBounded(t *testing.T) {
	s := newScene(t, 12)
	s.binary = plainBinary()
	backlogMiB := 1024
	if s.Fake != nil {
		backlogMiB = 160 // it lives in this process
	}
	value := make([]byte, 8<<10)
	rand.Read(value)
	for range backlogMiB / 32 {
		records := keyed(32<<20/len(value), 100_000)
		for _, r := range records {
			r.Value = value
		}
		s.produce(records)
	}
	released := make(chan struct{})
	s.app.does(func(d *delivery) int { return d.hold(released) })
	proxy := s.Proxy()
	daemon := s.start(through(proxy), "handler.timeout=5m")

	const most = 64 + 1
	s.app.awaitActive(most)
	awaitHeartbeats := func(n int) {
		n += proxy.Requests(kmsg.Heartbeat)
		eventually(t, "heartbeats", func() bool { return proxy.Requests(kmsg.Heartbeat) >= n })
	}
	awaitHeartbeats(3)
	fetches, joins := proxy.Requests(kmsg.Fetch), proxy.Requests(kmsg.JoinGroup)
	awaitHeartbeats(15) // one and a half session timeouts
	if more, rejoins := proxy.Requests(kmsg.Fetch)-fetches, proxy.Requests(kmsg.JoinGroup)-joins; more+rejoins > 0 {
		t.Errorf("%d fetches and %d joins while the route was full", more, rejoins)
	}
	s.awaitMembers(1)

	s.app.does(func(*delivery) int {
		time.Sleep(5 * time.Millisecond)
		return http.StatusOK
	})
	close(released)
	s.awaitNoLag()
	peak := daemon.peakMiB()
	t.Logf("peak resident memory under a backlog of %d MiB: %d MiB", backlogMiB, peak)
	daemon.stop(0)
	if s.app.peak != most || peak >= 128 {
		t.Errorf("%d ran at once, in %d MiB", s.app.peak, peak)
	}
	s.wantNoLetters()
}

func TestCompressionBombIsRefusedCheaply(t *testing.T) {
	s := fakeScene(t, 2)
	s.binary = plainBinary()
	s.produce(keyed(1, 1), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	s.produceBomb(0)
	good := keyed(10, 10)
	for _, r := range good {
		r.Partition = 1
	}
	s.produce(good, kgo.RecordPartitioner(kgo.ManualPartitioner()))

	daemon := s.start()
	daemon.log.line(t, "the partition is stopped", s.topic, `"partition":0`, "offset 1", "256 MiB")
	s.app.awaitHandled(11)
	if peak := daemon.peakMiB(); peak >= 128 {
		t.Errorf("it took %d MiB", peak)
	}
	daemon.stop(0)
	if at := s.Commits(s.group, s.topic)[0].At; at != 1 {
		t.Errorf("committed %d, past the batch that was not read", at)
	}
}

// produceBomb writes a small batch that expands to 1 GiB.
func (s *scene) produceBomb(partition int32) {
	encoder, err := zstd.NewWriter(nil)
	must(s.t, err)
	batch := kmsg.RecordBatch{
		Magic: 2, Attributes: 4, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, PartitionLeaderEpoch: -1, NumRecords: 1,
		Records: bytes.Repeat(encoder.EncodeAll(make([]byte, 1<<20), nil), 1024),
	}
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, 5000
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: s.topic, TopicID: s.Fake.TopicInfo(s.topic).TopicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: kafkatest.Seal(batch)}},
	}}
	reply, err := request.RequestWith(s.t.Context(), s.Client().Broker(int(s.Fake.LeaderFor(s.topic, partition))))
	must(s.t, err)
	must(s.t, kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode))
}
