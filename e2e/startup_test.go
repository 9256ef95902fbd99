package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice.example/sluice/internal/kafkatest"
)

func TestBrokersThatAreDownAreWaitedFor(t *testing.T) {
	s := newScene(t, 1)
	records := s.produce(keyed(10, 10))
	proxy := s.Proxy()
	proxy.Set(kafkatest.Cut)
	daemon := s.start(through(proxy))
	daemon.log.line(t, "waiting for the brokers", proxy.Brokers[0], "ApiVersions")
	proxy.Set(kafkatest.Healthy)
	s.awaitNoLag()
	s.app.wantExactly(records)
}

// wantRefusal checks that a daemon exits with one message, which holds all the parts.
func (p *process) wantRefusal(code int, parts ...string) {
	p.t.Helper()
	p.wantExit(code)
	var complaints []string
	for line := range strings.Lines(p.log.String()) {
		if !strings.Contains(line, `"level":"info"`) {
			complaints = append(complaints, line)
		}
	}
	if len(complaints) != 1 {
		p.t.Fatalf("%d complaints, want one", len(complaints))
	}
	wantText(p.t, complaints[0], parts...)
}

func TestFaultsAtStartAreNamed(t *testing.T) {
	s := newScene(t, 1)
	s.start("topics=no-such-topic").wantRefusal(1, "no-such-topic", "does not exist")
	s.start("pool.maxx=3").wantRefusal(2, "SLUICE_POOL_MAXX", "SLUICE_POOL_MAX\n")
	s.start("dlq.topic="+s.topic).wantRefusal(2, "dlq.topic", "would come back")
	s.start("kafka.session_timeout=23h").wantRefusal(1, "kafka.session_timeout")
	file := writeFile(t, filepath.Join(t.TempDir(), "config.yaml"), "pool:\n  polcy: abort\n")
	s.start("config="+file).wantRefusal(2, "line 2", "pool.polcy", "pool.policy")

	// Kafka refuses a name that differs from another only in dots and underscores.
	taken := kafkatest.Name("dead_letters")
	s.Create(taken, 1)
	if s.Fake != nil {
		s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.InvalidTopicException})
	}
	clashing := strings.ReplaceAll(taken, "_", ".")
	s.start("dlq.topic="+clashing).wantRefusal(1, "dead-letter topic", clashing, "cannot be created")
}

func TestDeadLetterTopicIsCreatedWithRoom(t *testing.T) {
	s := newScene(t, 1, "max.message.bytes=5000000")
	s.start().joined()
	described, err := s.Admin.DescribeTopicConfigs(t.Context(), s.dlq())
	must(t, err)
	got := map[string]string{}
	for _, setting := range described[0].Configs {
		got[setting.Key] = setting.MaybeValue()
	}
	if got["retention.ms"] != "2592000000" || got["max.message.bytes"] != "10004096" {
		t.Errorf("retention.ms %s, max.message.bytes %s", got["retention.ms"], got["max.message.bytes"])
	}
}
