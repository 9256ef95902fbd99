package consumer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice.example/sluice/consumer"
	"sluice.example/sluice/dlq"
)

func ExampleRun() {
	brokers, cleanUp := brokersWith("orders", `{"id":1}`, `not JSON`, `{"id":2}`)
	defer cleanUp()
	ctx, stop := context.WithCancel(context.Background()) // in a program, signal.NotifyContext
	defer stop()

	cluster := consumer.Cluster{Brokers: brokers}
	route := consumer.NewRoute("orders", "orders")
	route.DeadLetters = dlq.NewWriter(cluster, "billing.dlq", nil)
	route.Handler = func(_ context.Context, m *consumer.Message) error {
		var order struct{ ID int }
		if err := json.Unmarshal(m.Value, &order); err != nil {
			return consumer.Reject(err)
		}
		if fmt.Println("billed order", order.ID); order.ID == 2 {
			stop()
		}
		return nil
	}
	fmt.Println(consumer.Run(ctx, consumer.NewConfig(cluster, "billing", route)))
	// Output:
	// billed order 1
	// billed order 2
	// <nil>
}

// brokersWith stands in for a real cluster. The values all have one key.
func brokersWith(topic string, values ...string) (brokers []string, cleanUp func()) {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, topic))
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic(topic))
	for i := 0; i < len(values) && err == nil; i++ {
		err = client.ProduceSync(context.Background(), kgo.KeyStringRecord("customer", values[i])).FirstErr()
	}
	if err != nil {
		log.Fatal(err)
	}
	client.Close()
	return cluster.ListenAddrs(), cluster.Close
}
