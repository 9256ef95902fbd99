package daemon

import (
	"fmt"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"sluice.example/sluice/internal/config"
)

func (p Program) checkCommand() *cobra.Command {
	var connect bool
	cmd := takeSettings(&cobra.Command{
		Use:   "check",
		Short: "Validate the settings and show the effective ones, with secrets hidden",
		Example: `  sluice check --config config.yaml
  sluice check --config config.yaml --connect`,
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := p.prepare(cmd, args)
			if err != nil {
				return err
			}
			if err := showSettings(cmd, w.settings); err != nil || !connect {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout())
			return checkConnections(cmd.Context(), cmd.OutOrStdout(), w)
		},
	})
	cmd.Flags().BoolVar(&connect, "connect", false, "also try the brokers, login, topics, ACLs and handler; it consumes nothing")
	return cmd
}

// showSettings leaves out what routes inherit, since each route shows it.
func showSettings(cmd *cobra.Command, s *config.Settings) error {
	encoder := yaml.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent(2)
	return encoder.Encode(struct {
		Kafka    config.Kafka
		Routes   []config.Route
		Shutdown config.ShutdownSettings
		Admin    config.Admin
		Log      config.Log
	}{s.Kafka, s.Routes, s.Shutdown, s.Admin, s.Log})
}
