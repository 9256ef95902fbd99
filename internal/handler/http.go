package handler

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"sluice.example/sluice/consumer"
)

// HTTPConfig describes an endpoint.
type HTTPConfig struct {
	URL         string // http://, https:// or unix:///path/to.sock:/request/path
	ContentType string
	TLS         *tls.Config // nil for the system's roots
	Headers     []HTTPHeader
}

// An HTTPHeader is sent with every request.
type HTTPHeader struct {
	Name  string
	Value func() string // called for each request, so that a secret can rotate
}

// HTTP posts messages to an endpoint.
type HTTP struct {
	config   HTTPConfig
	preamble string // the request line and the headers that never change
	conns    connPool
	lastID   atomic.Int64
}

// NewHTTP checks the URL, and connects to nothing. Its errors never quote the URL,
// which may hold a secret.
func NewHTTP(config HTTPConfig) (*HTTP, error) {
	u, err := url.Parse(config.URL)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	h, host := &HTTP{config: config}, u.Host
	h.conns.network = "tcp"
	port := u.Port()
	switch {
	case u.Scheme == "unix" && u.Host == "" && u.Path != "":
		host, h.conns.network = "localhost", "unix"
		h.conns.addr, u.Path, _ = strings.Cut(u.Path, ":")
	case (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "":
		if port == "" {
			port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
		} else if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return nil, errors.New("its port is above 65535")
		}
		h.conns.addr = net.JoinHostPort(u.Hostname(), port)
	default:
		return nil, errors.New("it must look like http://host:port/path, https://host/path or unix:///run/app.sock:/path")
	}
	if u.Scheme == "https" {
		if h.conns.tls = config.TLS.Clone(); h.conns.tls == nil {
			h.conns.tls = new(tls.Config)
		}
		h.conns.tls.ServerName = u.Hostname()
	}
	fixed := http.Header{"Host": {host}, "User-Agent": {"sluice"}, "Accept-Encoding": {"identity"}}
	if u.User != nil {
		password, _ := u.User.Password()
		(&http.Request{Header: fixed}).SetBasicAuth(u.User.Username(), password)
	}
	for _, field := range config.Headers {
		fixed.Del(field.Name)
	}
	var preamble strings.Builder
	fmt.Fprintf(&preamble, "POST %s HTTP/1.1\r\n", strings.ReplaceAll(u.RequestURI(), " ", "%20"))
	_ = fixed.Write(&preamble) // to memory
	h.preamble = preamble.String()
	return h, nil
}

// Handle is a consumer.Handler.
func (h *HTTP) Handle(ctx context.Context, m *consumer.Message) error {
	c := h.conns.get(ctx)
	defer h.conns.put(c)
	h.prepare(c, traceOf(ctx, m))
	if contentType := header(m, "content-type"); len(contentType) > 0 {
		addField(c, "Content-Type", contentType)
	} else if h.config.ContentType != "" {
		addField(c, "Content-Type", h.config.ContentType)
	}
	c.out = appendFields(c.out, m)
	if err := c.post(ctx, m.Value, maxReply); err != nil {
		return err
	}
	return statusError(&c.response)
}

// HandleBatch is a consumer.BatchHandler.
func (h *HTTP) HandleBatch(ctx context.Context, batch []*consumer.Message) error {
	c := h.conns.get(ctx)
	defer h.conns.put(c)
	h.prepare(c, traceOf(ctx, nil))
	addField(c, "Content-Type", "application/json")
	first := h.lastID.Add(int64(len(batch))) - int64(len(batch)) + 1
	body := buffers.Get().(*[]byte)
	defer buffers.Put(body)
	*body = appendBatch((*body)[:0], first, batch)
	if err := c.post(ctx, *body, maxReply+2*maxQuote*len(batch)); err != nil {
		return err
	}
	if err := statusError(&c.response); err != nil {
		return err
	}
	if coding := string(c.response.Header.ContentEncoding()); c.cutOff || coding != "" && !strings.EqualFold(coding, "identity") {
		return errors.New("the reply to a batch is too long or compressed")
	}
	return parseBatchReply(c.response.Body(), c.response.StatusCode() == http.StatusMultiStatus, first, len(batch))
}

// prepare begins a request. Every name and value in it has been checked or escaped.
func (h *HTTP) prepare(c *conn, trace Trace) {
	c.out = append(c.out[:0], h.preamble...)
	for _, field := range h.config.Headers {
		addField(c, field.Name, field.Value())
	}
	if trace.Parent != "" {
		addField(c, "traceparent", trace.Parent)
	}
	if trace.State != "" {
		addField(c, "tracestate", trace.State)
	}
}

func addField[Value string | []byte](c *conn, name string, value Value) {
	c.out = append(append(append(append(c.out, name...), ": "...), value...), "\r\n"...)
}

// Reach connects to the endpoint, and sends nothing.
func (h *HTTP) Reach(ctx context.Context) error {
	c := h.conns.get(ctx)
	defer c.hangUp()
	return c.dial(ctx)
}

// Close closes the idle connections.
func (h *HTTP) Close(context.Context) { h.conns.close() }

func statusError(response *fasthttp.Response) error {
	status := response.StatusCode()
	if status/100 == 2 {
		return nil
	}
	err := quoting(response.Body(), "HTTP %d", status)
	switch status {
	case http.StatusNotFound, http.StatusRequestTimeout, http.StatusConflict:
		return err
	case http.StatusTooManyRequests:
		return consumer.Throttled(err, retryAfter(response))
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired,
		http.StatusBadGateway, http.StatusServiceUnavailable:
		return consumer.UnavailableFor(err, retryAfter(response))
	}
	switch status / 100 {
	case 3:
		return consumer.UnavailableFor(err, retryAfter(response))
	case 4:
		return consumer.Reject(err)
	}
	return err
}

func retryAfter(response *fasthttp.Response) time.Duration {
	value := string(response.Header.Peek("Retry-After"))
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // 0 if it is no number, and the largest if it is too large
	return time.Duration(seconds) * time.Second
}
