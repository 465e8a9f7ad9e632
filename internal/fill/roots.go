package fill

import (
	"bytes"
	"crypto/x509"
	"os"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// roots returns the system's certificate authorities with those that were added, or nil if none were.
func (w *worker) roots() (*x509.CertPool, error) {
	if w.CAFile == "" && w.Spec.CABundle == nil {
		return nil, nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	add := func(pem []byte) bool { return pool.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\uFEFF"))) }
	if w.CAFile != "" {
		pem, err := os.ReadFile(w.CAFile)
		if err != nil {
			return nil, failure.Refusedf("reading --ca-file: %w", err)
		}
		if !add(pem) {
			return nil, failure.Refusedf("--ca-file %s holds no PEM certificate", w.CAFile)
		}
	}
	if w.Spec.CABundle == nil {
		return pool, nil
	}
	name := w.Spec.CABundle.ConfigMapRef.Name
	if w.ConfigMaps == "" {
		return nil, failure.Permanentf("spec.caBundle needs the ConfigMap %q: put its certificates in a file DIR/%s/KEY, and pass --config-maps DIR", name, name)
	}
	keys, err := source.ReadKeys(w.ConfigMaps, name)
	if err != nil {
		return nil, failure.Refusedf("reading the ConfigMap %q of spec.caBundle: %w", name, err)
	}
	found := false
	for _, pem := range keys {
		found = add([]byte(pem)) || found
	}
	if !found {
		return nil, failure.Refusedf("the ConfigMap %q of spec.caBundle holds no PEM certificate", name)
	}
	return pool, nil
}
