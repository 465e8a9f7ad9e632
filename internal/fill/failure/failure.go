// Package failure gives the worker's errors their classes, which decide whether and when another try is made.
//
// An error is of one of five classes, which survive wrapping with %w:
//
//	Permanent   no retry can help; the worker exits with status 65
//	Refused     a later attempt may help, but not one at once, as after a 404 or a 403
//	Throttled   the server asks for a pause, and for fewer connections
//	ErrChanged  the source must be resolved again
//	any other   is tried again, a few times
package failure

import (
	"errors"
	"fmt"
	"time"
)

// ErrChanged says that a file is no longer the one that was listed.
var ErrChanged = errors.New("the source changed during the download")

// ErrStalled says that a server sent next to nothing for too long.
var ErrStalled = errors.New("stalled")

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks err as one that no retry can help.
func Permanent(err error) error { return permanentError{err} }

// Permanentf is Permanent(fmt.Errorf(...)).
func Permanentf(format string, args ...any) error { return Permanent(fmt.Errorf(format, args...)) }

// IsPermanent reports whether err wraps an error from Permanent.
func IsPermanent(err error) bool { return errors.As(err, new(permanentError)) }

type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

// Refused marks err as one that ends this attempt, but leaves the next one a chance.
func Refused(err error) error { return refusedError{err} }

// Refusedf is Refused(fmt.Errorf(...)).
func Refusedf(format string, args ...any) error { return Refused(fmt.Errorf(format, args...)) }

// IsRefused reports whether err wraps an error from Refused.
func IsRefused(err error) bool { return errors.As(err, new(refusedError)) }

type throttledError struct {
	error
	wait time.Duration
}

func (e throttledError) Unwrap() error { return e.error }

// Throttled marks err as a request to slow down. wait is 0 if the server named no time.
func Throttled(err error, wait time.Duration) error { return throttledError{err, max(wait, 0)} }

// RetryAfter returns the wait of an error from Throttled.
func RetryAfter(err error) (wait time.Duration, throttled bool) {
	var e throttledError
	throttled = errors.As(err, &e)
	return e.wait, throttled
}
