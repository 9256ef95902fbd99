package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"
	"go.uber.org/zap"
)

var errMissedGeneration = errors.New("the group rebalanced without this member")

func (s *session) joinIfAsked(ctx context.Context) error {
	s.mu.Lock()
	if !s.rejoin {
		s.mu.Unlock()
		return nil
	}
	s.rejoin, s.released = false, false
	s.round |= 1 // and it stays odd while failed joins are retried
	mine := subscription{topics: s.config.Topics, owned: s.owned(), generation: s.generation}
	s.mu.Unlock()

	err := s.join(ctx, mine)
	if errors.Is(err, kafkago.UnknownMemberId) {
		s.id = ""
		if mine.generation != noGeneration {
			s.lease.end(err)
		}
	}
	if err != nil {
		s.askToRejoin()
	}
	return err
}

func (s *session) join(ctx context.Context, mine subscription) error {
	// The broker holds both requests until the other members are ready. Giving up and
	// asking again does no harm, and gets past a connection that hangs.
	ctx, cancel := context.WithTimeout(ctx, s.config.SessionTimeout*3/2)
	defer cancel()

	joined, err := call(ctx, s.coordinator, func(r *joingroup.Response) int16 { return r.ErrorCode }, &joingroup.Request{
		GroupID:            s.config.Group,
		SessionTimeoutMS:   int32(s.config.SessionTimeout.Milliseconds()),
		RebalanceTimeoutMS: int32(3 * s.config.SessionTimeout.Milliseconds()),
		MemberID:           s.id,
		GroupInstanceID:    s.config.InstanceID,
		ProtocolType:       "consumer",
		Protocols:          []joingroup.RequestProtocol{{Name: assignorName, Metadata: mine.encode()}},
	})
	if err == nil || errors.Is(err, kafkago.MemberIDRequired) {
		s.id = joined.MemberID
	}
	if err != nil {
		return err
	}
	if s.config.InstanceID != "" && len(mine.owned) > 0 && joined.GenerationID > mine.generation+1 {
		// Only a static member can stay in a group through a rebalance that it missed.
		s.lease.end(errMissedGeneration)
		return errMissedGeneration
	}
	s.mu.Lock()
	s.identity = identity{joined.MemberID, joined.GenerationID}
	s.mu.Unlock()

	request := &syncgroup.Request{
		GroupID: s.config.Group, GenerationID: joined.GenerationID,
		MemberID: joined.MemberID, GroupInstanceID: s.config.InstanceID,
	}
	var watches []watch
	if joined.LeaderID == joined.MemberID {
		var all watch
		if request.Assignments, all, err = s.lead(ctx, joined.Members); err != nil {
			return err
		}
		watches = append(watches, all)
	}
	sent := time.Now()
	synced, err := call(ctx, s.coordinator, func(r *syncgroup.Response) int16 { return r.ErrorCode }, request)
	if err != nil {
		return err
	}
	given, err := decodeAssignment(synced.Assignments)
	if err != nil {
		return fmt.Errorf("the leader's assignment: %w", err)
	}
	// A static member returns without a rebalance, so what it is given may be out of
	// date. Without a digest to tell, it asks for one rebalance.
	if s.config.InstanceID != "" && (given.digest != 0 || !s.Joined()) {
		watches = append(watches, watch{s.config.Topics, given.digest})
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.round++
	s.watches = watches
	s.lease.renew(sent)
	s.accept(given.partitions)
	s.joined.Store(true)
	return nil
}

// lead computes every member's assignment.
func (s *session) lead(ctx context.Context, members []joingroup.ResponseMember) ([]syncgroup.RequestAssignment, watch, error) {
	subscriptions := map[string]subscription{}
	wanted := map[string]bool{}
	for _, member := range members {
		sub, err := decodeSubscription(member.Metadata)
		if err != nil {
			s.log.Warn("a member's subscription is unreadable; it gets no partitions", zap.String("member", member.MemberID))
		}
		subscriptions[member.MemberID] = sub
		for _, topic := range sub.topics {
			wanted[topic] = true
		}
	}
	names := slices.Collect(maps.Keys(wanted))
	counts, err := s.partitionCounts(ctx, names)
	if err != nil {
		return nil, watch{}, err
	}
	var assignments []syncgroup.RequestAssignment
	for id, partitions := range assign(subscriptions, counts) {
		given := assignment{partitions, digest(subscriptions[id].topics, counts)}
		assignments = append(assignments, syncgroup.RequestAssignment{MemberID: id, Assignment: given.encode()})
	}
	return assignments, watch{names, digest(names, counts)}, nil
}
