package daemon

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"sluice.example/sluice/consumer"
	"sluice.example/sluice/dlq"
	"sluice.example/sluice/internal/config"
	"sluice.example/sluice/internal/handler"
)

func (p Program) listCommand() *cobra.Command {
	var typed filterFlags
	var asJSON, summaryOnly bool
	cmd := takeSettings(&cobra.Command{
		Use:   "list",
		Short: "Show dead letters, and sum them up by reason and error",
		Example: `  sluice dlq list --config config.yaml --since 1h
  sluice dlq list --brokers localhost:9092 --group billing --reason invalid --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			filter, err := typed.parse(time.Now())
			if err != nil {
				return err
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			defer out.Flush()
			var summary summary
			show := (&letterTable{out: out}).add
			if asJSON {
				show = (&letterLines{out: out}).add
			}
			foreign, err := p.list(cmd, args, filter, func(e *dlq.Entry) error {
				if summary.add(e); summaryOnly {
					return nil
				}
				return show(e)
			})
			if foreign > 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "%d records are not dead letters, and are left out.\n", foreign)
			}
			if err != nil || asJSON {
				return cmp.Or(err, out.Flush())
			}
			return cmp.Or(summary.print(out), out.Flush())
		},
	})
	typed.addTo(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each letter whole, as a line of JSON")
	cmd.Flags().BoolVar(&summaryOnly, "summary", false, "print only the summary")
	cmd.MarkFlagsMutuallyExclusive("json", "summary")
	return cmd
}

func (p Program) list(cmd *cobra.Command, args []string, filter dlq.Filter, visit func(*dlq.Entry) error) (foreign int, err error) {
	source := p.source(cmd, args)
	source.ForReading = true
	settings, err := config.Load(source)
	if err != nil {
		return 0, usageError{err}
	}
	cluster, err := settings.Kafka.Cluster()
	if err != nil {
		return 0, usageError{err}
	}
	log, _ := newLogger(settings.Log, cmd.ErrOrStderr())
	listed := map[string]bool{}
	for _, route := range settings.Routes {
		if listed[route.DLQ.Topic] {
			continue
		}
		listed[route.DLQ.Topic] = true
		n, err := dlq.List(cmd.Context(), cluster, route.DLQ.Topic, filter, log, func(e *dlq.Entry) error {
			if e.Group != settings.Kafka.Group { // groups may share a topic
				return nil
			}
			return visit(e)
		})
		if foreign += n; err != nil {
			return foreign, err
		}
	}
	return foreign, nil
}

// A letterTable has columns of fixed width, so that it can print each row as it comes.
type letterTable struct {
	out  io.Writer
	rows int
}

func (t *letterTable) add(e *dlq.Entry) error {
	const row = "%-19s  %-24s  %-10s  %-9s  %5v  %-20s  %s\n"
	if t.rows++; t.rows == 1 {
		fmt.Fprintf(t.out, row, "FAILED (UTC)", "SOURCE", "ROUTE", "REASON", "TRIES", "KEY", "ERROR")
	}
	m, key := e.Message, "-"
	if m.Key != nil {
		key = clip(string(m.Key), 20)
	}
	_, err := fmt.Fprintf(t.out, row, e.FailedAt.UTC().Format(time.DateTime), printable(fmt.Sprintf("%s/%d@%d", m.Topic, m.Partition, m.Offset)),
		clip(e.Route, 30), clip(string(e.Reason), 9), e.Attempts, key, clip(e.Err.Error(), 80))
	return err
}

// clip makes text printable, in at most so many characters.
func clip(text string, width int) string {
	shown := []rune(printable(text[:min(len(text), 4*width+4)]))
	if len(shown) > width {
		return string(shown[:width-1]) + "…"
	}
	return string(shown)
}

// letterLines prints each letter as its message's JSON, with the letter's own fields added.
type letterLines struct {
	out    io.Writer
	line   []byte
	lastID int64
}

func (l *letterLines) add(e *dlq.Entry) error {
	added, err := json.Marshal(struct {
		FailedAt int64           `json:"failed_at"`
		Group    string          `json:"group"`
		Route    string          `json:"route"`
		Reason   consumer.Reason `json:"reason"`
		Error    string          `json:"error"`
	}{e.FailedAt.UnixMilli(), e.Group, e.Route, e.Reason, e.Err.Error()})
	if err != nil {
		return err
	}
	l.lastID++
	e.Message.Attempt, e.Message.Replay, e.Message.Topic = e.Attempts, false, strings.ToValidUTF8(e.Message.Topic, "?")
	l.line = append(append(handler.AppendJSON(append(l.line[:0], '{'), l.lastID, e.Message), ','), added[1:]...)
	if bytes.IndexByte(l.line, 0xc2) >= 0 { // as each of them begins
		l.line = c1Controls.ReplaceAllFunc(l.line, escapeRune)
	}
	_, err = l.out.Write(append(l.line, '\n'))
	return err
}

// JSON lets these through, and a terminal may act on them.
var c1Controls = regexp.MustCompile(`[\x{80}-\x{9f}]`)

func escapeRune(r []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(r)[0]) }

// A summary counts letters by reason and error, in bounded memory.
type summary struct {
	total  int
	causes map[cause]*tally
}

type cause struct{ reason, text string }

type tally struct {
	cause
	letters     int
	first, last time.Time
}

const (
	maxCauses   = 10_000
	shownCauses = 20
)

func (s *summary) add(e *dlq.Entry) {
	if s.total++; s.causes == nil {
		s.causes = map[cause]*tally{}
	}
	c := cause{clip(string(e.Reason), 9), clip(blurNumbers(e.Err.Error()), 80)}
	if s.causes[c] == nil && len(s.causes) >= maxCauses {
		c = cause{"", "(other errors)"}
	}
	t := s.causes[c]
	if t == nil {
		t = &tally{cause: c, first: e.FailedAt, last: e.FailedAt}
		s.causes[c] = t
	}
	t.letters++
	if e.FailedAt.Before(t.first) {
		t.first = e.FailedAt
	} else if e.FailedAt.After(t.last) {
		t.last = e.FailedAt
	}
}

// blurNumbers lets errors that differ only in an id count as one. It spares the
// part before the first colon, where the status stands.
func blurNumbers(text string) string {
	status, detail, hasDetail := strings.Cut(text[:min(len(text), 400)], ": ")
	if !hasDetail {
		return status
	}
	return status + ": " + number.ReplaceAllLiteralString(detail, "#")
}

var number = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|[0-9]+`)

func (s *summary) print(out io.Writer) error {
	if s.total == 0 {
		_, err := fmt.Fprintln(out, "No dead letters.")
		return err
	}
	tallies := slices.SortedFunc(maps.Values(s.causes), func(a, b *tally) int {
		return cmp.Or(b.letters-a.letters, a.first.Compare(b.first), cmp.Compare(a.text, b.text))
	})
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%d dead letters\nCOUNT\tFIRST (UTC)\tLAST (UTC)\tREASON\tERROR\n", s.total)
	for _, t := range tallies[:min(len(tallies), shownCauses)] {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", t.letters, t.first.UTC().Format(time.DateTime), t.last.UTC().Format(time.DateTime), t.reason, t.text)
	}
	if len(tallies) > shownCauses {
		fmt.Fprintf(table, "and %d rarer errors\n", len(tallies)-shownCauses)
	}
	return table.Flush()
}
