package source

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/volprime/volprime/internal/fill/failure"
)

// certificate is a client certificate, with the connections that have shown it.
type certificate struct {
	pair      tls.Certificate
	origin    *url.URL
	transport *http.Transport
}

// HasCertificate reports whether the Secret has a part of a client certificate.
func (s Secret) HasCertificate() bool { return s["tls.crt"] != "" || s["tls.key"] != "" }

// WithCertificate returns a client that shows the Secret's client certificate, if it has one, to origin and to no other
// server. client comes from NewClient or ItemClient.
func WithCertificate(client *http.Client, secret Secret, origin *url.URL) (*http.Client, error) {
	if !secret.HasCertificate() {
		return client, nil
	}
	pair, err := tls.X509KeyPair([]byte(secret["tls.crt"]), []byte(secret["tls.key"]))
	if err != nil {
		return nil, fmt.Errorf(`its keys "tls.crt" and "tls.key" must be a certificate and its unencrypted key, in PEM: %w`, err)
	}
	return derive(client, func(t *transport) { t.certificate = &certificate{pair, origin, t.next.Clone()} }), nil
}

// handshake is what a request offers to a server that asks for a client certificate.
type handshake struct {
	host        string
	asked       *sync.Map
	certificate *tls.Certificate
}

type handshakeKey struct{}

func offerCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if h, ok := request.Context().Value(handshakeKey{}).(*handshake); ok {
		if h.asked.Store(h.host, true); h.certificate != nil {
			return h.certificate, nil
		}
	}
	return &tls.Certificate{}, nil
}

// hint is empty for a server that has not asked for a client certificate.
func (h *handshake) hint() string {
	switch _, asked := h.asked.Load(h.host); {
	case !asked:
		return ""
	case h.certificate == nil:
		return "; the server asks for a client certificate: put tls.crt and tls.key in the item's Secret"
	}
	return "; check that the server accepts the client certificate in the item's Secret"
}

// explain adds the class and the remedy to the error of a request that may have failed in its handshake.
func (h *handshake) explain(err error) error {
	var alert *net.OpError
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return failure.Refusedf("%w; name the server's certificate authority in spec.caBundle", err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return failure.Refused(err)
	case errors.As(err, &alert) && alert.Op == "remote error" && !strings.HasSuffix(alert.Error(), "internal error"):
		return failure.Refusedf("the server refused the TLS handshake: %w%s", alert.Err, h.hint())
	case h.hint() != "":
		// With TLS 1.3, the connection's reset can overtake the server's reason.
		return fmt.Errorf("%w%s", err, h.hint())
	}
	return err
}

// refusedByStatus knows the replies of nginx, which completes the handshake and then turns the certificate down.
func (h *handshake) refusedByStatus(resp *http.Response) error {
	const badCertificate, noCertificate = 495, 496
	plain400 := resp.StatusCode == http.StatusBadRequest && resp.Request.Header.Get("Range") == "" && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
	if (plain400 || resp.StatusCode == badCertificate || resp.StatusCode == noCertificate) && h.hint() != "" {
		return failure.Refusedf("status %d%s", resp.StatusCode, h.hint())
	}
	return nil
}
