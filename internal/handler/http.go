package handler

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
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
	config    HTTPConfig
	host, uri string
	basicAuth string
	conns     connPool
	lastID    atomic.Int64
}

// NewHTTP checks the URL, and connects to nothing. Its errors never quote the URL,
// which may hold a secret.
func NewHTTP(config HTTPConfig) (*HTTP, error) {
	u, err := url.Parse(config.URL)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	h := &HTTP{config: config, host: u.Host}
	h.conns.network = "tcp"
	port := u.Port()
	switch {
	case u.Scheme == "unix" && u.Host == "" && u.Path != "":
		h.host, h.conns.network = "localhost", "unix"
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
	if u.User != nil {
		password, _ := u.User.Password()
		h.basicAuth = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	}
	h.uri = strings.ReplaceAll(u.RequestURI(), " ", "%20")
	return h, nil
}

// Handle is a consumer.Handler.
func (h *HTTP) Handle(ctx context.Context, m *consumer.Message) error {
	c := h.conns.get()
	defer h.conns.put(c)
	head := h.prepare(c, h.config.ContentType, traceOf(ctx, m))
	if contentType := header(m, "content-type"); len(contentType) > 0 {
		head.SetContentTypeBytes(contentType)
	}
	c.describe(m, head.AddBytesKV)
	if err := c.post(ctx, m.Value, maxReply); err != nil {
		return err
	}
	return statusError(&c.response)
}

// HandleBatch is a consumer.BatchHandler.
func (h *HTTP) HandleBatch(ctx context.Context, batch []*consumer.Message) error {
	c := h.conns.get()
	defer h.conns.put(c)
	h.prepare(c, "application/json", traceOf(ctx, nil))
	first := h.lastID.Add(int64(len(batch))) - int64(len(batch)) + 1
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	if err := encodeLine(body, numbered(first, batch)); err != nil {
		return err
	}
	if err := c.post(ctx, body.Bytes(), maxReply+2*maxQuote*len(batch)); err != nil {
		return err
	}
	if err := statusError(&c.response); err != nil {
		return err
	}

	// Whatever may be a list of statuses is held to being one, since taking it for
	// a plain success could lose messages.
	var a answer
	var err error
	switch reply := bytes.TrimSpace(c.response.Body()); {
	case c.cutOff || len(c.response.Header.ContentEncoding()) > 0:
		err = errors.New("it is too long or compressed")
	case bytes.HasPrefix(reply, []byte("[")) || c.response.StatusCode() == http.StatusMultiStatus && !bytes.HasPrefix(reply, []byte("{")):
		err = json.Unmarshal(reply, &a.Results)
	case bytes.HasPrefix(reply, []byte("{")) && bytes.Contains(reply, []byte(`"results"`)) || c.response.StatusCode() == http.StatusMultiStatus:
		err = json.Unmarshal(reply, &a)
	default:
		return nil
	}
	if err != nil {
		return quoting([]byte(err.Error()), "the reply to a batch is not a list of ids and statuses")
	}
	return outcomes(a.Results, first, len(batch))
}

func (h *HTTP) prepare(c *conn, contentType string, trace Trace) *fasthttp.RequestHeader {
	head := &c.head
	head.Reset()
	head.DisableNormalizing()
	head.SetMethod(http.MethodPost)
	head.SetRequestURI(h.uri)
	head.SetHost(h.host)
	head.SetUserAgent("sluice")
	head.SetContentType(contentType)
	for _, field := range [...][2]string{{"Authorization", h.basicAuth}, {"traceparent", trace.Parent}, {"tracestate", trace.State}} {
		if field[1] != "" {
			head.Add(field[0], field[1])
		}
	}
	for _, field := range h.config.Headers {
		head.Set(field.Name, field.Value())
	}
	return head
}

// Reach connects to the endpoint, and sends nothing.
func (h *HTTP) Reach(ctx context.Context) error {
	c := h.conns.get()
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
