package kafkatest

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// EndOverdueRebalances mends a difference of the fake, for a test with one group.
// Kafka ends a rebalance at its deadline, but the fake sets that anew for each repeated
// join. So once a rebalance is overdue, joins are turned away until the deadline passes.
func (c *Cluster) EndOverdueRebalances() {
	if c.Fake == nil {
		return
	}
	var began time.Time // the fake runs one control at a time
	c.Fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		switch request := request.(type) {
		case *kmsg.SyncGroupRequest:
			began = time.Time{}
		case *kmsg.JoinGroupRequest:
			timeout := time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond
			if lasted := time.Since(began); lasted > 2*timeout {
				began = time.Now()
			} else if lasted > timeout {
				return &kmsg.JoinGroupResponse{Version: request.Version, ErrorCode: kerr.CoordinatorLoadInProgress.Code}, nil, true
			}
		}
		return nil, nil, false
	})
}
