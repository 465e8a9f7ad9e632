package transfer

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
)

const minKey = 16

// ErrWrongKey says that the peer belongs to another copy.
var ErrWrongKey = errors.New("the other side does not have this copy's key")

// WorkerTLS returns what a worker needs to admit only the senders that have key.
func WorkerTLS(key string) (*tls.Config, error) { return configure(key, "worker", "sender") }

// configure derives a key pair for each role from the shared key, so each side knows the other's public key.
func configure(key, role, peerRole string) (*tls.Config, error) {
	if len(key) < minKey {
		return nil, fmt.Errorf("a copy needs a random key of at least %d characters in $%s, the same on both sides", minKey, KeyVariable)
	}
	own, ownErr := derive(key, role)
	peer, peerErr := derive(key, peerRole)
	if err := errors.Join(ownErr, peerErr); err != nil {
		return nil, err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, own.Public(), own)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: own}},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, //nolint:gosec // VerifyConnection pins the key.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !peer.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongKey
			}
			return nil
		},
	}, nil
}

func derive(key, role string) (ed25519.PrivateKey, error) {
	seed, err := hkdf.Key(sha256.New, []byte(key), nil, "volprime copy "+role, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// Dial opens a connection to a worker. Closing it must end any Read or Write.
type Dial func(ctx context.Context) (io.ReadWriteCloser, error)

// DialWithKey returns a Dial to the worker at address, which must have key.
func DialWithKey(address, key string) (Dial, error) {
	config, err := configure(key, "sender", "worker")
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (io.ReadWriteCloser, error) {
		plain, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		batch := &batched{Conn: plain, out: bufio.NewWriterSize(plain, MaxFrame+direct)}
		secure := tls.Client(batch, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = plain.Close()
			return nil, err
		}
		return &secured{secure, batch}, nil
	}, nil
}

// batched holds back what is written while hold is set. TLS would make a system call for each 16 KiB.
type batched struct {
	net.Conn
	out  *bufio.Writer
	hold bool
}

func (b *batched) Write(p []byte) (int, error) {
	if b.hold {
		return b.out.Write(p)
	}
	return b.Conn.Write(p)
}

// secured is a connection that one goroutine reads and writes.
type secured struct {
	io.ReadWriter
	batch *batched
}

func (s *secured) Write(p []byte) (int, error) {
	s.batch.hold = true
	n, err := s.ReadWriter.Write(p)
	s.batch.hold = false
	return n, errors.Join(err, s.batch.out.Flush())
}

// Close sends no alert, since replies show their own ends.
func (s *secured) Close() error { return s.batch.Close() }
