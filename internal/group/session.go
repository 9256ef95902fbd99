package group

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	kafkago "github.com/segmentio/kafka-go"
	"go.uber.org/zap"

	"sluice.example/sluice/internal/kafka"
	"sluice.example/sluice/internal/offsets"
	"sluice.example/sluice/internal/retry"
	"sluice.example/sluice/internal/wake"
)

const noGeneration = -1

// A session is a member from one fresh join until its lease ends. Four goroutines
// share it: run, heartbeat, commitLoop and watchTopics.
//
// A partition goes through these states, and is listed as owned in all but the last:
//
//	assigned  -> working    its commit has been fetched
//	working   -> stopping   an assignment left it out
//	stopping  -> released   it is quiet and its progress is committed
//
// One that is assigned again while stopping is released and then started anew.
type session struct {
	*Member
	lease *Lease

	changed   chan struct{} // wakes run
	commitNow chan struct{} // wakes commitLoop

	committing    chan struct{} // held through a commit, so that commits stay in order
	metadataLimit int           // guarded by committing

	mu sync.Mutex // guards all below; taken before any lock of a Work
	identity
	round    int // counts the starts and ends of joins, so it is odd during one
	rejoin   bool
	released bool // a partition, since the last join
	assigned map[kafka.TopicPartition]bool
	claims   map[kafka.TopicPartition]*claim
	watches  []watch
}

type identity struct {
	memberID   string
	generation int32
}

type claim struct {
	work     Work
	stopping bool
	stored   storedCommit // guarded by session.committing
}

func newSession(ctx context.Context, m *Member) *session {
	return &session{
		Member:        m,
		lease:         newLease(ctx, m.config.SessionTimeout),
		changed:       make(chan struct{}, 1),
		commitNow:     make(chan struct{}, 1),
		committing:    make(chan struct{}, 1),
		metadataLimit: offsets.MaxMetadata,
		identity:      identity{generation: noGeneration},
		rejoin:        true,
		claims:        map[kafka.TopicPartition]*claim{},
	}
}

// run joins and starts partitions until the lease ends, and returns why it did.
func (s *session) run() error {
	ctx := s.lease.ctx
	var pacer retry.Pacer
	for ctx.Err() == nil {
		err := s.joinIfAsked(ctx)
		if err == nil {
			err = s.startAssigned(ctx)
		}
		switch {
		case err == nil:
			pacer.Succeed()
			select {
			case <-s.changed:
			case <-ctx.Done():
			}
		case errors.Is(err, kafkago.FencedInstanceID), errors.Is(err, kafka.ErrMisconfigured) && !s.Joined():
			s.lease.end(err)
		case errors.Is(err, kafkago.MemberIDRequired), errors.Is(err, kafkago.RebalanceInProgress):
			s.askToRejoin()
		default:
			pacer.Wait(ctx, s.log, "cannot take part in the group; retrying", err)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.claims {
		c.stop(s.commitNow)
	}
	return context.Cause(ctx)
}

func (c *claim) stop(quiet chan<- struct{}) {
	if !c.stopping {
		c.stopping = true
		c.work.Stop(quiet)
	}
}

func (s *session) askToRejoin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rejoin = true
	wake.Up(s.changed)
}

// owned lists the partitions that nobody else may be given yet.
func (s *session) owned() []kafka.TopicPartition {
	owned := slices.AppendSeq(slices.Collect(maps.Keys(s.claims)), maps.Keys(s.assigned))
	slices.SortFunc(owned, kafka.TopicPartition.Compare)
	return slices.Compact(owned)
}

// accept takes an assignment, and stops what it leaves out.
func (s *session) accept(partitions []kafka.TopicPartition) {
	before := s.owned()
	s.assigned = map[kafka.TopicPartition]bool{}
	for _, tp := range partitions {
		// A static member is handed its former assignment, even if its topics changed.
		if slices.Contains(s.config.Topics, tp.Topic) {
			s.assigned[tp] = true
		}
	}
	var revoked []kafka.TopicPartition
	for _, tp := range before {
		switch c := s.claims[tp]; {
		case s.assigned[tp]:
		case c == nil:
			s.rejoin = true // it was never started, so it is free at once
			wake.Up(s.changed)
		case !c.stopping:
			c.stop(s.commitNow)
			revoked = append(revoked, tp)
		}
	}
	s.log.Info("joined the group", zap.String("group", s.config.Group), zap.Int32("generation", s.generation),
		zap.Int("partitions", len(s.assigned)), zap.Stringers("revoked", revoked))
}

// release lets go of partitions whose final progress is committed.
func (s *session) release(partitions []kafka.TopicPartition) {
	if len(partitions) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tp := range partitions {
		delete(s.claims, tp)
		s.released = s.released || !s.assigned[tp]
	}
	// If more are stopping, they get until the next heartbeat to share the rebalance.
	stopping := slices.ContainsFunc(slices.Collect(maps.Values(s.claims)), func(c *claim) bool { return c.stopping })
	s.rejoin = s.rejoin || s.released && !stopping
	wake.Up(s.changed)
}
