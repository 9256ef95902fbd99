// Command sluice is a Kafka worker daemon.
package main

import (
	"context"
	"os"

	"sluice.example/sluice/daemon"
)

func main() {
	root := daemon.Program{}.Command()
	root.AddCommand(demoCommand())
	os.Exit(daemon.Execute(context.Background(), root))
}
