// Package forward opens connections to a pod's port through the API server. Each has a tunnel of its own, so that one
// which hangs holds up no other, and closing it never waits for the network.
package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	constants "k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/websocket"
)

// Dial connects to a port, given the URL of a pod's portforward subresource. The connection lasts no longer than ctx.
// That nothing listens there shows only in a Read. Like kubectl, it does without WebSockets where those are refused.
func Dial(ctx context.Context, config *rest.Config, pod *url.URL, port int) (io.ReadWriteCloser, error) {
	tunnel, err := overWebSocket(ctx, config, pod)
	if httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) {
		tunnel, err = overUpgrade(ctx, config, pod)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = tunnel.Close() })
	c := &conn{cancel: cancel}
	opened := make(chan error, 1)
	go func() { opened <- c.open(tunnel, port) }()
	select {
	case err = <-opened:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return c, nil
}

// tunnel carries SPDY. Its Close goes to the network's own connection.
type tunnel struct {
	net.Conn
	io.ReadWriter
}

func (t tunnel) Read(p []byte) (int, error)  { return t.ReadWriter.Read(p) }
func (t tunnel) Write(p []byte) (int, error) { return t.ReadWriter.Write(p) }

func overWebSocket(ctx context.Context, config *rest.Config, pod *url.URL) (net.Conn, error) {
	transport, holder, err := websocket.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	// The handshake itself heeds only a context's deadline.
	keep := func() bool { return false }
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { keep = context.AfterFunc(ctx, func() { _ = got.Conn.Close() }) }}
	defer func() { keep() }()
	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), http.MethodGet, pod.String(), nil)
	if err != nil {
		return nil, err
	}
	socket, err := websocket.Negotiate(transport, holder, req, constants.WebsocketsSPDYTunnelingPortForwardV1)
	if err != nil {
		return nil, err
	}
	return tunnel{socket.NetConn(), portforward.NewTunnelingConnection("client", socket)}, nil
}

func overUpgrade(ctx context.Context, config *rest.Config, pod *url.URL) (net.Conn, error) {
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	var network net.Conn
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { network = got.Conn }}
	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), http.MethodPost, pod.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set(httpstream.HeaderConnection, httpstream.HeaderUpgrade)
	req.Header.Set(httpstream.HeaderUpgrade, spdy.HeaderSpdy31)
	req.Header.Set(httpstream.HeaderProtocolVersion, portforward.PortForwardProtocolV1Name)
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if upgraded, ok := resp.Body.(io.ReadWriter); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		return tunnel{network, upgraded}, nil
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 512))
	return nil, apierrors.NewGenericServerResponse(resp.StatusCode, req.Method, corev1.Resource("pods/portforward"), "", string(text), 0, true)
}

// conn is the one forwarded connection of a tunnel.
type conn struct {
	httpstream.Stream
	cancel context.CancelFunc

	mu sync.Mutex
	// complaint is what the node said before it hung up.
	complaint error
}

func (c *conn) open(tunnel net.Conn, port int) error {
	streams, err := spdy.NewClientConnection(tunnel)
	if err != nil {
		return err
	}
	create := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return streams.CreateStream(headers)
	}
	complaints, err := create(corev1.StreamTypeError)
	if err != nil {
		return err
	}
	go func() {
		if text, _ := io.ReadAll(io.LimitReader(complaints, 1024)); len(text) > 0 {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.complaint = errors.New(string(text))
			c.cancel()
		}
	}()
	c.Stream, err = create(corev1.StreamTypeData)
	return err
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Stream.Read(p)
	if err == nil {
		return n, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.complaint != nil {
		err = fmt.Errorf("the node says: %w", c.complaint)
	}
	return n, err
}

func (c *conn) Close() error {
	c.cancel()
	return nil
}
