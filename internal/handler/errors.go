// Package handler has the handlers that run outside the daemon: an HTTP endpoint
// and a subprocess.
package handler

import (
	"bytes"
	"fmt"
)

const maxQuote = 1024

// A quotingError holds words of the handler. Those may repeat the message, so the
// dead letter gets them but the log gets only the summary.
type quotingError struct{ summary, quote string }

func quoting(quote []byte, format string, args ...any) error {
	return &quotingError{fmt.Sprintf(format, args...), string(bytes.TrimSpace(quote[:min(len(quote), maxQuote)]))}
}

func (e *quotingError) Summary() string { return e.summary }

func (e *quotingError) Error() string {
	if e.quote == "" {
		return e.summary
	}
	return e.summary + ": " + e.quote
}
