package source

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
)

// ForStatus gives err the class of the HTTP status that caused it. header may be nil.
func ForStatus(err error, status int, header http.Header) error {
	switch {
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		return failure.Throttled(err, parseRetryAfter(header))
	case status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		return fmt.Errorf("%w: %w", failure.ErrChanged, err)
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return err
	default:
		return failure.Refused(err)
	}
}

// StatusError describes a reply that was not wanted, with the class of its status. It leaves the body alone, which
// may repeat a credential.
func StatusError(resp *http.Response) error {
	hint := ""
	if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		hint = "; check the credentials in the item's secretRef"
	}
	err := fmt.Errorf("%s %s: %d %s%s", resp.Request.Method, SafeURL(resp.Request.URL), resp.StatusCode, http.StatusText(resp.StatusCode), hint)
	return ForStatus(err, resp.StatusCode, resp.Header)
}

func parseRetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return 0
}
