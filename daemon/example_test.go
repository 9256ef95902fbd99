package daemon_test

import (
	"context"
	"database/sql"
	"os"

	"sluice.example/sluice/consumer"
	"sluice.example/sluice/daemon"
)

// This program has every command of sluice. Its handler serves the route "default",
// and its database is closed after the drain.
func ExampleMain() {
	var db *sql.DB
	os.Exit(daemon.Main(daemon.Program{
		Open: func(context.Context) (err error) {
			db, err = sql.Open("postgres", os.Getenv("DATABASE_URL"))
			return err
		},
		Handlers: map[string]consumer.Handler{"default": func(ctx context.Context, m *consumer.Message) error {
			_, err := db.ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, m.Topic, m.Partition, m.Offset, m.Value)
			return err
		}},
		Close: func(context.Context) error { return db.Close() },
	}))
}
