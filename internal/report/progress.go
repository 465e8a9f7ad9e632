// Package report is what a worker tells the controller: its progress, as lines in its log, and its result, as its
// termination message. Neither needs an API token or a network.
package report

import (
	"bytes"
	"regexp"
	"strconv"
)

// Progress is how far a fill has come, in bytes.
type Progress struct {
	Done int64
	// Total is 0 when it is unknown.
	Total int64
}

// Line returns "progress: DONE/TOTAL bytes", or "progress: DONE bytes" when the total is unknown, without a newline.
// A writer may add a space or a comma, and then any text.
func (p Progress) Line() string {
	line := "progress: " + strconv.FormatInt(max(p.Done, 0), 10)
	if p.Total > 0 {
		line += "/" + strconv.FormatInt(p.Total, 10)
	}
	return line + " bytes"
}

// WaitingLine is what a worker prints when it has no upload to read from. It prints no progress until it has one.
const WaitingLine = "volprime: waiting for an upload"

var progressLine = regexp.MustCompile(`^progress: ([0-9]+)(?:/([0-9]+))? bytes(?:$|[\s,])`)

// LastProgress finds the last progress line in the tail of a log. The word "bytes" ends the figures, so a line that
// was cut short is never misread. A total below what is done counts as unknown. There is none if a WaitingLine came
// after it.
func LastProgress(log []byte) (Progress, bool) {
	for len(log) > 0 {
		start := bytes.LastIndexAny(log, "\r\n")
		if p, ok := parseProgress(log[start+1:]); ok {
			return p, true
		} else if string(log[start+1:]) == WaitingLine {
			break
		}
		log = log[:max(start, 0)]
	}
	return Progress{}, false
}

func parseProgress(line []byte) (Progress, bool) {
	m := progressLine.FindSubmatch(line)
	if m == nil {
		return Progress{}, false
	}
	var p Progress
	var err error
	if p.Done, err = strconv.ParseInt(string(m[1]), 10, 64); err != nil {
		return Progress{}, false
	}
	if len(m[2]) > 0 {
		if p.Total, err = strconv.ParseInt(string(m[2]), 10, 64); err != nil {
			return Progress{}, false
		}
	}
	if p.Total < p.Done {
		p.Total = 0
	}
	return p, true
}
