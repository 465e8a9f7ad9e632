package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
)

// Env is what the worker gives every source.
type Env struct {
	// Client comes from NewClient. A library that wants a transport can have Client.Transport, but must then follow
	// redirects with Client.CheckRedirect.
	Client *http.Client
	// Parking holds the replies that wait for their download to start.
	Parking *Parking
	// Resuming says that an earlier attempt has stored some of the data, or that none is to be fetched.
	Resuming func() bool
	// OnlyLists says that no file will be opened.
	OnlyLists bool
	// Secrets is the folder in which the key KEY of the Secret NAME is the file NAME/KEY.
	Secrets string
	// Scratch is a folder off the volume. The worker removes it when it ends.
	Scratch string
	// Redactor learns every credential that Secret reads. A source adds those that it derives or is sent.
	Redactor *Redactor
	// Warnings and Retrier stand behind Warn and Retry. Either may be nil.
	Warnings func(text string)
	Retrier  func(ctx context.Context, step func() error) error
}

// Warn tells the user of something that does not fail the fill. The text reaches the claim, which has room for few
// warnings: raise one for each kind of trouble, not for each file.
func (e *Env) Warn(format string, args ...any) {
	if e.Warnings != nil {
		e.Warnings(fmt.Sprintf(format, args...))
	}
}

// Retry calls step, such as the request for one page of a listing, until it succeeds or there is no hope, as the
// classes of its errors say. When it gives up, its error is one that the callers above it do not try again.
func (e *Env) Retry(ctx context.Context, step func() error) error {
	if e.Retrier == nil {
		return step()
	}
	return e.Retrier(ctx, step)
}

// Secret is the content of a Kubernetes Secret, by key.
type Secret map[string]string

// Secret reads the named Secret. An empty name gives a nil Secret, in which every key is empty. Values lose the line
// ends that `echo` and editors leave after them.
func (e *Env) Secret(name string) (Secret, error) {
	if name == "" {
		return nil, nil
	}
	if e.Secrets == "" {
		return nil, failure.Permanentf("the Secret %q is needed: put each of its keys in a file DIR/%s/KEY, and pass --secrets DIR", name, name)
	}
	secret, err := ReadKeys(e.Secrets, name)
	if err != nil {
		return nil, failure.Refusedf("reading the Secret %q: %w", name, err)
	}
	for key, value := range secret {
		secret[key] = strings.TrimRight(strings.TrimPrefix(value, "\uFEFF"), "\r\n")
		if key != "username" {
			e.Redactor.Add(secret[key])
		}
	}
	return secret, nil
}

// ReadKeys reads a Secret or a ConfigMap as the kubelet mounts it at dir/name.
func ReadKeys(dir, name string) (map[string]string, error) {
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%q is not the name of an object", name)
	}
	entries, err := os.ReadDir(filepath.Join(dir, name))
	if err != nil {
		return nil, err
	}
	keys := map[string]string{}
	for _, entry := range entries {
		// The kubelet keeps its own files under names that start with two dots, which no key may.
		if entry.IsDir() || strings.HasPrefix(entry.Name(), "..") {
			continue
		}
		value, err := os.ReadFile(filepath.Join(dir, name, entry.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		keys[entry.Name()] = string(value)
	}
	return keys, nil
}
