package group

import (
	"context"
	"errors"
	"sync/atomic"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"

	"sluice.example/sluice/internal/kafka"
)

// A coordinator remembers which broker runs a group, until that proves wrong.
type coordinator struct {
	client *kafka.Client
	group  string
	addr   atomic.Pointer[string]
}

// call sends a request to the coordinator. If the error comes from the reply's
// code, the reply is returned with it.
func call[R any](ctx context.Context, c *coordinator, code func(*R) int16, request protocol.Message) (*R, error) {
	addr, err := c.find(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := kafka.Call[R](ctx, c.client, *addr, request)
	if err == nil {
		err = c.explain(code(reply))
	}
	if reply == nil || errors.Is(err, kafkago.NotCoordinatorForGroup) || errors.Is(err, kafkago.GroupCoordinatorNotAvailable) {
		c.addr.CompareAndSwap(addr, nil)
	}
	return reply, err
}

func (c *coordinator) find(ctx context.Context) (*string, error) {
	if addr := c.addr.Load(); addr != nil {
		return addr, nil
	}
	reply, err := kafka.CallAny[findcoordinator.Response](ctx, c.client, &findcoordinator.Request{Key: c.group})
	if err == nil {
		err = c.explain(reply.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	addr := kafka.Address(reply.Host, reply.Port)
	c.addr.Store(&addr)
	return &addr, nil
}

func (c *coordinator) explain(code int16) error {
	switch kafkago.Error(code) {
	case kafkago.GroupAuthorizationFailed:
		return kafka.Denied("Read", "group", c.group)
	case kafkago.InconsistentGroupProtocol:
		return kafka.Misconfigured("group %q has members that do not offer the %s assignor: stop them, or use another group", c.group, assignorName)
	case kafkago.InvalidSessionTimeout:
		return kafka.Misconfigured("kafka.session_timeout is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms")
	case kafkago.InvalidGroupId:
		return kafka.Misconfigured("the broker does not accept %q as a group name", c.group)
	default:
		return kafka.Code(code)
	}
}
