package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func isAlive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestNoChildOutlivesTheDaemon(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		for _, mode := range []string{"false", "true"} {
			t.Run(fmt.Sprintf("%s, per message %s", sig, mode), func(t *testing.T) {
				s := newScene(t, 1)
				s.produce(keyed(2, 2))
				pids := filepath.Join(t.TempDir(), "pids")
				daemon := s.sluice([]string{"handler.http.url=", "handler.exec.per_message=" + mode, "pool.max=2", "shutdown.grace=2s"},
					"run", "--", "sh", "-c", `trap "" TERM; sleep 600 & echo $$ $! >>"$0"; wait`, pids)
				var family []string
				eventually(t, "two children with a child each", func() bool {
					text, _ := os.ReadFile(pids)
					family = strings.Fields(string(text))
					return len(family) == 4
				})
				daemon.signal(sig)
				<-daemon.exited
				for _, pid := range family {
					eventually(t, "process "+pid+" to be gone", func() bool { return !isAlive(pid) })
				}
			})
		}
	}
}
