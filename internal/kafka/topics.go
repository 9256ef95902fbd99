package kafka

import (
	"context"
	"fmt"
	"strconv"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
)

// SizeSetting is the topic setting that limits a batch, after compression.
const SizeSetting = "max.message.bytes"

const (
	topicResource = 2
	brokerDefault = -1
)

// SizeLimit returns a topic's max.message.bytes.
func (c *Client) SizeLimit(ctx context.Context, topic string) (int, error) {
	reply, err := CallAny[describeconfigs.Response](ctx, c, &describeconfigs.Request{
		Resources: []describeconfigs.RequestResource{{ResourceType: topicResource, ResourceName: topic, ConfigNames: []string{SizeSetting}}},
	})
	if err != nil {
		return 0, err
	}
	for _, resource := range reply.Resources {
		if err := topicError(resource.ErrorCode, "DescribeConfigs", topic); err != nil {
			return 0, err
		}
		for _, entry := range resource.ConfigEntries {
			if entry.ConfigName == SizeSetting {
				return strconv.Atoi(entry.ConfigValue)
			}
		}
	}
	return 0, Misconfigured("the broker does not tell the %s of topic %q", SizeSetting, topic)
}

// CreateTopic makes a topic with the broker's default partitions and replication,
// unless it exists. A call of Describe must come first, to find the controller.
func (c *Client) CreateTopic(ctx context.Context, name string, settings map[string]string) error {
	topic := createtopics.RequestTopic{Name: name, NumPartitions: brokerDefault, ReplicationFactor: brokerDefault}
	for setting, value := range settings {
		topic.Configs = append(topic.Configs, createtopics.RequestConfig{Name: setting, Value: value})
	}
	c.mu.Lock()
	controller := c.controller
	c.mu.Unlock()
	reply, err := Call[createtopics.Response](ctx, c, controller, &createtopics.Request{
		Topics:    []createtopics.RequestTopic{topic},
		TimeoutMs: int32(replicationTimeout.Milliseconds()),
	})
	if err != nil {
		return err
	}
	if len(reply.Topics) != 1 {
		return errUnanswered
	}
	switch code := kafkago.Error(reply.Topics[0].ErrorCode); {
	case code == 0 || code == kafkago.TopicAlreadyExists:
		return nil
	case code == kafkago.TopicAuthorizationFailed || code == kafkago.ClusterAuthorizationFailed:
		return Denied("Create", "topic", name)
	case code.Temporary():
		return fmt.Errorf("creating topic %q: %w", name, code)
	default:
		return Misconfigured("%s: %s", code.Title(), reply.Topics[0].ErrorMessage)
	}
}
