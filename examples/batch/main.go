// Command batch is the whole daemon with two Go handlers built in, each on a route
// of its own, so that trouble on one leaves the other alone.
//
//	go run . run --config config.yaml >>journal.txt
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"sluice.example/sluice/consumer"
	"sluice.example/sluice/daemon"
)

func main() {
	os.Exit(daemon.Main(daemon.Program{
		BatchHandlers: map[string]consumer.BatchHandler{"orders": billAll},
		Handlers:      map[string]consumer.Handler{"refunds": refund},
	}))
}

// billAll makes one write for a whole batch, as it would with a database.
func billAll(_ context.Context, batch []*consumer.Message) error {
	var journal []byte
	outcomes := make(consumer.Outcomes, len(batch))
	for i, m := range batch {
		var order struct{ ID int }
		if err := json.Unmarshal(m.Value, &order); err != nil {
			outcomes[i] = consumer.Reject(err)
			continue
		}
		journal = fmt.Appendf(journal, "billed order %d at offset %d\n", order.ID, m.Offset)
	}
	if _, err := os.Stdout.Write(journal); err != nil {
		return consumer.Unavailable(err) // no message is to blame, so none spends an attempt
	}
	return outcomes
}

func refund(_ context.Context, m *consumer.Message) error {
	_, err := fmt.Printf("refunded %q\n", m.Key)
	return err
}
