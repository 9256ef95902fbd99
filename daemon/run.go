package daemon

import (
	"context"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"sluice.example/sluice/consumer"
)

func (p Program) runCommand() *cobra.Command {
	return takeSettings(&cobra.Command{
		Use:   "run",
		Short: "Work the topics until SIGTERM or SIGINT, then drain",
		Example: `  sluice run --config config.yaml
  sluice run --group billing --topics orders --url http://localhost:8080/orders
  sluice run --group billing --topics orders -- node handler.js
  sluice run --group billing --topics orders --per-message -- ./job.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := p.prepare(cmd, args)
			if err != nil {
				return err
			}
			return logged(w.log, p.live(cmd.Context(), w, func(stop, hurry context.Context) error {
				return p.run(stop, hurry, w)
			}))
		},
	})
}

func (p Program) run(stop, hurry context.Context, w *wiring) error {
	c, err := consumer.New(w.consumer)
	if err != nil {
		return usageError{err}
	}
	defer context.AfterFunc(hurry, c.Hurry)()
	if p.OnStart != nil {
		p.OnStart(c)
	}
	w.log.Info("starting", zap.String("version", version()), zap.Strings("brokers", w.consumer.Cluster.Brokers), zap.String("group", w.consumer.Group))
	return c.Run(stop)
}
