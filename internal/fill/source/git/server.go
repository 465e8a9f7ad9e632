package git

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

// server is one repository, reached by git's smart HTTP protocol.
type server struct {
	// url is where the repository turned out to be, after any redirect.
	url   *url.URL
	refs  *packp.AdvRefs
	login *login
}

// watched remembers a failure of the connection, which go-git's decoders would report as bad data or as a clean end.
type watched struct {
	io.Reader
	err error
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

// connect asks a server for its branches and tags.
func connect(ctx context.Context, login *login, address *url.URL) (*server, error) {
	resp, err := login.get(ctx, address.String()+"/info/refs?service=git-upload-pack")
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if kind := resp.Header.Get("Content-Type"); !strings.HasPrefix(kind, "application/x-git-upload-pack-advertisement") {
		return nil, failure.Refusedf("%s answered with %q, not with git's smart HTTP protocol; is it a login page, or a plain file server?", address, kind)
	}
	refs, body := packp.NewAdvRefs(), &watched{Reader: resp.Body}
	switch err := refs.Decode(bufio.NewReader(body)); {
	case err != nil && body.err != nil:
		return nil, fmt.Errorf("reading the refs of %s: %w", address, body.err)
	case errors.Is(err, packp.ErrEmptyAdvRefs):
		return nil, failure.Refusedf("%s is empty: it has no commits", address)
	case errors.As(err, new(*packp.ErrUnexpectedData)):
		return nil, failure.Refusedf("reading the refs of %s (only SHA-1 repositories are supported): %.200s", address, err)
	case err != nil:
		return nil, fmt.Errorf("reading the refs of %s: %w", address, err)
	}
	moved := bare(resp.Request.URL)
	moved.Path = strings.TrimSuffix(moved.Path, "/info/refs")
	return &server{url: moved, refs: refs, login: login}, nil
}

// reply is a packfile on its way.
type reply struct {
	io.Reader
	io.Closer
}

// declinedError is a whole answer of the git server itself that holds no packfile.
type declinedError struct{ error }

func (e declinedError) Unwrap() error { return e.error }

// inPassing are the statuses that say nothing about what was asked for.
var inPassing = []int{http.StatusUnauthorized, http.StatusProxyAuthRequired, http.StatusRequestTimeout, http.StatusTooManyRequests}

// ask requests a packfile with the wanted objects.
func (s *server) ask(ctx context.Context, shallow bool, wants ...plumbing.Hash) (*reply, error) {
	request := packp.NewUploadPackRequest()
	request.Wants = wants
	if shallow && s.refs.Capabilities.Supports(capability.Shallow) {
		request.Depth = packp.DepthCommits(1)
	}
	// Azure DevOps insists on multi_ack_detailed. The side band carries the keep-alives of a server that is still packing.
	for _, c := range []capability.Capability{capability.MultiACKDetailed, capability.Sideband64k, capability.OFSDelta, capability.Shallow} {
		if s.refs.Capabilities.Supports(c) {
			if err := request.Capabilities.Set(c); err != nil {
				return nil, err
			}
		}
	}
	var body bytes.Buffer
	if err := errors.Join(request.UploadRequest.Encode(&body), pktline.NewEncoder(&body).EncodeString("done\n")); err != nil {
		return nil, err
	}
	resp, err := remote.Request{
		Client: s.login.client, Method: http.MethodPost, URL: s.url.String() + "/git-upload-pack", Body: &body,
		Header: http.Header{"User-Agent": {userAgent}, "Content-Type": {"application/x-git-upload-pack-request"}, "Accept": {"application/x-git-upload-pack-result"}},
		Explain: func(resp *http.Response) error {
			// Statuses above 500 come from gateways.
			if resp.StatusCode > http.StatusInternalServerError || slices.Contains(inPassing, resp.StatusCode) {
				return s.login.explain(resp)
			}
			return declinedError{s.login.explain(resp)}
		},
	}.Do(ctx)
	if err != nil {
		return nil, err
	}
	from := &watched{Reader: resp.Body}
	in := bufio.NewReader(from)
	if err := skipToPackfile(in); err != nil {
		_ = resp.Body.Close()
		return nil, cmp.Or(from.err, err)
	}
	if request.Capabilities.Supports(capability.Sideband64k) {
		return &reply{sideband.NewDemuxer(sideband.Sideband64k, in), resp.Body}, nil
	}
	return &reply{in, resp.Body}, nil
}

// skipToPackfile reads the list of shallow commits, and the NAK that answers a client with no objects of its own.
func skipToPackfile(in *bufio.Reader) error {
	if _, err := in.Peek(1); err != nil {
		return declinedError{errors.New("the server's reply is empty")}
	}
	lines := pktline.NewScanner(in)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte("NAK")) {
			return nil
		}
	}
	if said := new(pktline.ErrorLine); errors.As(lines.Err(), &said) {
		return declinedError{fmt.Errorf("the server says: %.300w", said)}
	}
	return fmt.Errorf("the server's reply holds no packfile: %w", cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}

var (
	errNotByID = failure.Refusedf("the server does not give out this commit by its ID")
	// notByID is how git and JGit say that.
	notByID = regexp.MustCompile(`not our ref|want \w+ not valid`)
)

// askByID requests one commit without its history. It returns errNotByID only if the server refuses just that.
func (s *server) askByID(ctx context.Context, want plumbing.Hash, tips []plumbing.Hash) (*reply, error) {
	packfile, err := s.ask(ctx, true, want)
	switch {
	case !errors.As(err, new(declinedError)), slices.Contains(tips, want):
		return packfile, err
	case notByID.MatchString(err.Error()), len(tips) == 0:
		return nil, errNotByID
	case s.refs.Capabilities.Supports(capability.AllowReachableSHA1InWant) && !failure.IsRefused(err) && !errors.As(err, new(*pktline.ErrorLine)):
		// The server offers commits by ID, and has not said otherwise.
		return nil, err
	}
	// Other servers refuse with an empty reply or a bare status, which a passing fault gives too. One that serves a
	// branch between two such answers means it.
	if packfile, err = s.ask(ctx, true, tips[0]); err != nil {
		return nil, err
	}
	_ = packfile.Close()
	if packfile, err = s.ask(ctx, true, want); errors.As(err, new(declinedError)) {
		return nil, errNotByID
	}
	return packfile, err
}
