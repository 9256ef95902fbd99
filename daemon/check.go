package daemon

import (
	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"sluice.example/sluice/internal/config"
)

func (p Program) checkCommand() *cobra.Command {
	return takeSettings(&cobra.Command{
		Use:     "check",
		Short:   "Validate the settings and show the effective ones, with secrets hidden",
		Example: "  sluice check --config config.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := p.prepare(cmd, args)
			if err != nil {
				return err
			}
			return showSettings(cmd, w.settings)
		},
	})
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
