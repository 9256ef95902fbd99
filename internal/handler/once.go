package handler

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"sluice.example/sluice/consumer"
)

// runOnce starts the command for one message, and reads the outcome from its exit code.
func (e *Exec) runOnce(ctx context.Context, m *consumer.Message) error {
	env := slices.Clone(e.env)
	for line := range strings.Lines(string(appendFields(nil, m))) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\r\n"), ": ")
		env = append(env, variableName(name)+"="+value)
	}
	if trace := traceOf(ctx, m); trace.Parent != "" {
		env = append(env, "TRACEPARENT="+trace.Parent, "TRACESTATE="+trace.State)
	}
	c, err := e.spawn(env)
	if err != nil {
		return err
	}
	e.wg.Go(func() {
		_, _ = bytes.NewReader(m.Value).WriteTo(c.stdin) // a command need not read its input
		_ = c.stdin.Close()
	})

	select {
	case <-c.gone:
	case <-ctx.Done():
		// Even exit 0 proves nothing now: it may be the command's reply to SIGTERM.
		c.terminate()
		return quoting(c.tail, "the command did not finish in time")
	}
	err = quoting(c.tail, "the command ended with %s", c.state)
	switch c.state.ExitCode() {
	case 0:
		return nil
	case exitReject:
		return consumer.Reject(err)
	case exitUnavailable:
		return consumer.Unavailable(err)
	}
	return err
}

func variableName(field string) string {
	return strings.Map(func(r rune) rune {
		if isAlphanumeric(byte(r)) {
			return r
		}
		return '_'
	}, strings.ToUpper(field))
}

// describesMessage reports whether a variable is one that not every message sets,
// and so must not be inherited.
func describesMessage(name string) bool {
	return strings.HasPrefix(name, variableName(headerPrefix)) ||
		slices.Contains([]string{variableName(keyField), variableName(tombstoneField), variableName(replayField)}, name)
}
