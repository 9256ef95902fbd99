package group

import (
	"context"
	"errors"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	heartbeats "github.com/segmentio/kafka-go/protocol/heartbeat"

	"sluice.example/sluice/internal/retry"
	"sluice.example/sluice/internal/wake"
)

// heartbeatReply mends kafka-go's, which has these fields the wrong way round
// and so reads every error as success.
type heartbeatReply struct {
	ThrottleTimeMs int32 `kafka:"min=v3,max=v3"`
	ErrorCode      int16 `kafka:"min=v3,max=v3"`
}

func (r *heartbeatReply) code() int16 { return r.ErrorCode }

// heartbeat renews the lease. It goes on during a join, which may take minutes
// while the partitions that stay keep running.
func (s *session) heartbeat() {
	var pacer retry.Pacer
	for retry.Sleep(s.lease.ctx, min(s.config.SessionTimeout/10, time.Second)) {
		s.mu.Lock()
		as, round := s.identity, s.round
		s.mu.Unlock()
		if as.generation == noGeneration {
			continue
		}

		sent := time.Now()
		ctx, cancel := context.WithTimeout(s.lease.ctx, s.config.SessionTimeout/4)
		_, err := call(ctx, s.coordinator, (*heartbeatReply).code, &heartbeats.Request{
			GroupID: s.config.Group, GenerationID: as.generation,
			MemberID: as.memberID, GroupInstanceID: s.config.InstanceID,
		})
		cancel()

		rebalancing := errors.Is(err, kafkago.RebalanceInProgress)
		s.mu.Lock()
		switch {
		case err == nil || rebalancing:
			pacer.Succeed()
			s.lease.renew(sent)
			if s.settledSince(round) && (rebalancing || s.released) {
				s.rejoin = true
				wake.Up(s.changed)
			}
		case !s.heed(err, round) && s.lease.ctx.Err() == nil:
			pacer.Fail(s.log, "cannot reach the group's coordinator; retrying", err)
		}
		s.mu.Unlock()
	}
}

// settledSince reports whether no join has overlapped a request sent in the given
// round. If one has, the reply may describe the generation before.
func (s *session) settledSince(round int) bool { return round == s.round && round%2 == 0 }

// heed ends the lease if err means that the member is out of the group. It
// reports whether err was about membership at all.
func (s *session) heed(err error, round int) bool {
	switch {
	case errors.Is(err, kafkago.UnknownMemberId), errors.Is(err, kafkago.FencedInstanceID):
		s.lease.end(err)
	case errors.Is(err, kafkago.IllegalGeneration):
		if s.settledSince(round) {
			s.lease.end(err)
		}
	default:
		return false
	}
	return true
}
