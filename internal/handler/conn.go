package handler

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"sluice.example/sluice/consumer"
)

const (
	maxReply       = 64 << 10 // of a body; the rest is not read
	maxReplyHeader = 16 << 10
	maxInlineBody  = 16 << 10 // is copied behind the header, to go out in one write
	dialTimeout    = 5 * time.Second
	// maxIdle is below the time after which gateways drop a connection in silence.
	maxIdle = 30 * time.Second
)

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A connPool keeps a connection for each request that has been under way at once.
// It stands in for fasthttp's client, which cannot cancel a request.
type connPool struct {
	network, addr string
	tls           *tls.Config

	mu     sync.Mutex
	idle   []*conn // a stack, the longest idle at the bottom
	closed bool
}

type conn struct {
	pool   *connPool
	socket net.Conn // nil until dialled
	stream net.Conn // the socket, or TLS over it
	abort  func()   // closes socket
	reader *bufio.Reader
	used   time.Time

	describer
	head     fasthttp.RequestHeader
	out      []byte
	response fasthttp.Response
	cutOff   bool // the reply's body was over the limit
}

func (p *connPool) get() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].used) > maxIdle {
		p.idle[0].hangUp()
		p.idle[0], p.idle = nil, p.idle[1:]
	}
	if len(p.idle) == 0 {
		return &conn{pool: p, reader: bufio.NewReaderSize(nil, maxReplyHeader)}
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *connPool) put(c *conn) {
	c.used = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.hangUp()
	} else {
		p.idle = append(p.idle, c)
	}
}

func (p *connPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.hangUp()
	}
	p.idle, p.closed = nil, true
}

func (c *conn) hangUp() {
	if c.socket != nil {
		c.abort()
		c.socket = nil
	}
}

func (c *conn) dial(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, c.pool.network, c.pool.addr)
	if err != nil {
		return err
	}
	c.socket, c.stream, c.abort = socket, socket, func() { _ = socket.Close() }
	if c.pool.tls != nil {
		session := tls.Client(socket, c.pool.tls)
		if err := session.HandshakeContext(ctx); err != nil {
			c.hangUp()
			return err
		}
		c.stream = session
	}
	c.reader.Reset(c.stream)
	return nil
}

// post sends c.head and body, and leaves the reply in c.response.
func (c *conn) post(ctx context.Context, body []byte, replyLimit int) error {
	c.head.SetContentLength(len(body))
	if c.out = c.head.AppendBytes(c.out[:0]); len(body) <= maxInlineBody {
		c.out, body = append(c.out, body...), nil
	}
	for {
		reused := c.socket != nil
		if !reused {
			if err := c.dial(ctx); err != nil {
				return consumer.Unavailable(fmt.Errorf("cannot connect to the handler: %w", err))
			}
		}
		stop := context.AfterFunc(ctx, c.abort)
		answered, reusable, err := c.roundTrip(body, replyLimit)
		if interrupted := !stop(); interrupted || !reusable {
			c.hangUp()
		}

		var alert *net.OpError
		switch {
		case err == nil && (!reused || reusable || c.response.StatusCode() != http.StatusRequestTimeout):
			return nil
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("the handler did not answer in time: %w", ctx.Err())
		case reused && (err == nil || !answered):
			// The server had closed the idle connection, perhaps with a 408.
		case errors.As(err, &alert) && alert.Op == "remote error": // TLS 1.3 refuses a client only now
			return consumer.Unavailable(fmt.Errorf("the handler refused the TLS session: %w", err))
		case !answered:
			return fmt.Errorf("the handler closed the connection without a reply: %w", err)
		default:
			return quoting([]byte(err.Error()), "the handler's reply is broken")
		}
	}
}

func (c *conn) roundTrip(body []byte, replyLimit int) (answered, reusable bool, err error) {
	_, writeErr := c.stream.Write(c.out)
	if writeErr == nil && body != nil {
		_, writeErr = c.stream.Write(body)
	}
	// A server may answer, as with 413, and hang up before it has read the request.
	if _, err := c.reader.Peek(1); err != nil {
		return false, false, err
	}
	err = c.response.ReadLimitBody(c.reader, replyLimit)
	if c.cutOff = errors.Is(err, fasthttp.ErrBodyTooLarge); c.cutOff {
		return true, false, nil
	}
	// Bytes beyond the reply would be taken for the next message's.
	return true, err == nil && writeErr == nil && !c.response.ConnectionClose() && c.reader.Buffered() == 0, err
}
