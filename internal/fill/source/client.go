package source

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
)

// ClientOptions configures NewClient. The zero value is fit for use.
type ClientOptions struct {
	// Roots replaces the system's certificate authorities.
	Roots *x509.CertPool
	// Stall is how long a server may stay silent.
	Stall time.Duration
	// UserAgent goes on requests that have none.
	UserAgent string
}

// DefaultStall is the default of ClientOptions.Stall.
const DefaultStall = 30 * time.Second

const maxRedirects = 20

// NewClient returns the HTTP client from which each item gets its own, with ItemClient. It obeys the proxy variables,
// gives up on a server that stalls, never decodes a Content-Encoding, and takes no credential or Referer along to
// another host.
func NewClient(opts ClientOptions) *http.Client {
	stall := cmp.Or(opts.Stall, DefaultStall)
	// HTTP/2 would put all ranges on one TCP connection, and so under one connection's limits.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Client{
		CheckRedirect: checkRedirect,
		Transport: &transport{stall: stall, asked: &sync.Map{}, userAgent: cmp.Or(opts.UserAgent, "volprime"), next: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: stall}).DialContext,
			Protocols:             &protocols,
			TLSClientConfig:       &tls.Config{RootCAs: opts.Roots, MinVersion: tls.VersionTLS12, GetClientCertificate: offerCertificate},
			TLSHandshakeTimeout:   stall,
			ResponseHeaderTimeout: stall,
			DisableCompression:    true,
			MaxIdleConns:          256,
			MaxIdleConnsPerHost:   128,
			IdleConnTimeout:       time.Minute,
		}},
	}
}

// harmlessHeaders may follow a redirect to another host. Any other header might be a credential.
var harmlessHeaders = []string{"Accept", "Accept-Encoding", "Range", "User-Agent"}

func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return failure.Refusedf("stopped after %d redirects", maxRedirects)
	}
	req.Header.Del("Referer")
	elsewhere := func(r *http.Request) bool { return !SameService(via[0].URL, r.URL) }
	if elsewhere(req) || slices.ContainsFunc(via, elsewhere) {
		for name := range req.Header {
			if !slices.Contains(harmlessHeaders, name) {
				delete(req.Header, name)
			}
		}
	}
	return nil
}

// SameService reports whether to is the origin of from, or its upgrade to HTTPS.
func SameService(from, to *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "https" {
			return cmp.Or(u.Port(), "443")
		}
		return cmp.Or(u.Port(), "80")
	}
	if !strings.EqualFold(from.Hostname(), to.Hostname()) {
		return false
	}
	if from.Scheme == to.Scheme {
		return port(from) == port(to)
	}
	return to.Scheme == "https" && port(from) == "80" && port(to) == "443"
}

// ItemClient returns a client that shares the connections of one from NewClient, and keeps cookies of its own.
func ItemClient(shared *http.Client) *http.Client {
	return derive(shared, func(t *transport) { t.cookies = &cookies{} })
}

func derive(client *http.Client, change func(*transport)) *http.Client {
	derived, t := *client, *client.Transport.(*transport)
	change(&t)
	derived.Transport = &t
	return &derived
}
