package v1alpha1

import (
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Validate applies the CRD's rules to a spec that no API server has seen. The
// error names every wrong field and quotes no value, since a URL may be secret.
func (s *VolumeSourceSpec) Validate() error {
	v := &validator{}
	spec := field.NewPath("spec")

	v.must(len(s.Items) >= 1 && len(s.Items) <= 64, spec.Child("items"), "must have 1 to 64 items")
	total := 0
	for i := range s.Items {
		v.item(spec.Child("items").Index(i), &s.Items[i])
		total += textBytes(&s.Items[i])
	}
	v.must(total <= MaxItemsBytes, spec.Child("items"), "must hold at most 120 KiB of text in all: serve large files from a URL")

	v.must(!s.Uploads() || len(s.Items) == 1 && s.Cache == nil && s.Refresh == nil, spec,
		"an upload must be the only item, with no cache or refresh: to copy what was uploaded, name its claim in a persistentVolumeClaim item")
	if s.Cache != nil {
		v.cache(spec.Child("cache"), s.Cache)
	}
	if s.Refresh != nil {
		v.refresh(spec.Child("refresh"), s.Refresh)
	}
	if s.Owner != nil {
		v.owner(spec.Child("owner"), s.Owner, s.Pod)
	}
	if s.CABundle != nil {
		v.reference(spec.Child("caBundle", "configMapRef"), &s.CABundle.ConfigMapRef)
	}
	if s.Pod != nil {
		v.pod(spec.Child("pod"), s.Pod)
	}
	if s.Retry != nil {
		v.count(spec.Child("retry", "limit"), s.Retry.Limit)
		v.duration(spec.Child("retry", "attemptTimeout"), s.Retry.AttemptTimeout)
	}
	if s.Cleanup != nil {
		v.duration(spec.Child("cleanup", "stopGracePeriod"), s.Cleanup.StopGracePeriod)
	}
	v.must(len(s.Hooks) <= 32, spec.Child("hooks"), "must have at most 32 hooks")
	for i := range s.Hooks {
		hook, at := &s.Hooks[i], spec.Child("hooks").Index(i)
		v.hook(at, hook)
		v.must(!slices.ContainsFunc(s.Hooks[:i], func(h Hook) bool { return h.Name == hook.Name }), at.Child("name"), "must be unique")
	}
	return v.errs.ToAggregate()
}

// Uploads reports a source whose data is sent from outside.
func (s *VolumeSourceSpec) Uploads() bool {
	return slices.ContainsFunc(s.Items, func(item Item) bool { return item.Upload != nil })
}

// A rule is a string field's pattern and greatest length, as the CRD has them.
type rule struct {
	// pattern is compiled on first use, so that importers don't pay at start.
	pattern func() *regexp.Regexp
	maxLen  int
	message string
}

func newRule(pattern string, maxLen int, message string) rule {
	return rule{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) }), maxLen, message}
}

var (
	objectName = newRule(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`, 253, "must be the name of an object")
	dnsLabel   = newRule(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`, 63, "must be a DNS label")
	mapKey     = newRule(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`, 317, "keys must be names such as team or example.com/team")
	schedule   = newRule(`^\s*((CRON_)?TZ=[A-Za-z0-9_+/-]+ +)?(@(?i:yearly|annually|monthly|weekly|daily|midnight|hourly)|([0-9A-Za-z*?,/-]+\s+){4}[0-9A-Za-z*?,/-]+)\s*$`, 256, "must be five cron fields, such as 0 3 * * *, or a word such as @daily")
	mountPath  = newRule(`^/+[^/].*$`, 1024, "must be an absolute path other than /")
)

type validator struct{ errs field.ErrorList }

func (v *validator) must(ok bool, at *field.Path, message string) {
	if !ok {
		v.errs = append(v.errs, field.Invalid(at, field.OmitValueType{}, message))
	}
}

func (v *validator) length(at *field.Path, value string, maxLen int) {
	if utf8.RuneCountInString(value) > maxLen {
		v.errs = append(v.errs, field.TooLong(at, "", maxLen))
	}
}

func (v *validator) required(at *field.Path, value string, r rule) {
	v.length(at, value, r.maxLen)
	v.must(r.pattern().MatchString(value), at, r.message)
}

func (v *validator) optional(at *field.Path, value string, r rule) {
	if value != "" {
		v.required(at, value, r)
	}
}

// url is required, with what CEL's isURL asks on top.
func (v *validator) url(at *field.Path, value string, r rule) {
	v.length(at, value, r.maxLen)
	_, err := url.ParseRequestURI(value)
	v.must(err == nil && r.pattern().MatchString(value), at, r.message)
}

func (v *validator) reference(at *field.Path, ref *LocalReference) {
	if ref != nil {
		v.required(at.Child("name"), ref.Name, objectName)
	}
}

func (v *validator) count(at *field.Path, n *int32) {
	v.must(n == nil || *n >= 0, at, "must not be negative")
}

func (v *validator) duration(at *field.Path, d *metav1.Duration) {
	v.must(d == nil || d.Duration > 0, at, "must be a positive duration, such as 90s, 10m or 1h30m")
}

func oneOf[T ~string](v *validator, at *field.Path, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		v.errs = append(v.errs, field.NotSupported(at, value, allowed))
	}
}

func setOf[T ~string](v *validator, at *field.Path, values []T, allowed ...T) {
	for i, value := range values {
		oneOf(v, at.Index(i), value, allowed...)
		v.must(!slices.Contains(values[:i], value), at.Index(i), "must not be repeated")
	}
}

func (v *validator) keys(at *field.Path, m map[string]string) {
	v.must(len(m) <= 64, at, "must have at most 64 entries")
	for _, key := range slices.Sorted(maps.Keys(m)) {
		v.required(at, key, mapKey)
	}
}

func (v *validator) pod(at *field.Path, pod *PodSettings) {
	v.optional(at.Child("serviceAccountName"), pod.ServiceAccountName, objectName)
	v.optional(at.Child("priorityClassName"), pod.PriorityClassName, objectName)
	v.keys(at.Child("nodeSelector"), pod.NodeSelector)
	v.keys(at.Child("labels"), pod.Labels)
	v.keys(at.Child("annotations"), pod.Annotations)
}

func (v *validator) cache(at *field.Path, cache *Cache) {
	v.must(cache.Keep == nil || *cache.Keep >= 1 && *cache.Keep <= 16, at.Child("keep"), "must be 1 to 16")
	v.duration(at.Child("expireAfter"), cache.ExpireAfter)
	v.optional(at.Child("storageClassName"), cache.StorageClassName, objectName)
}

func (v *validator) refresh(at *field.Path, refresh *Refresh) {
	v.must((refresh.Every != nil) != (refresh.Schedule != ""), at, "must have exactly one of every and schedule")
	v.duration(at.Child("every"), refresh.Every)
	v.optional(at.Child("schedule"), refresh.Schedule, schedule)
}

func (v *validator) owner(at *field.Path, owner *Owner, pod *PodSettings) {
	id := func(name string, id int64) {
		v.must(id >= 1 && id <= math.MaxInt32, at.Child(name), "must be 1 to 2147483647: for root, use pod.securityContext")
	}
	if id("user", owner.User); owner.Group != nil {
		id("group", *owner.Group)
	}
	v.must(pod == nil || pod.SecurityContext == nil || pod.SecurityContext.RunAsUser == nil && pod.SecurityContext.RunAsGroup == nil,
		at, "excludes runAsUser and runAsGroup in pod.securityContext")
}

func (v *validator) hook(at *field.Path, h *Hook) {
	v.required(at.Child("name"), h.Name, dnsLabel)
	v.must(len(h.Events) > 0, at.Child("events"), "must have at least one event")
	setOf(v, at.Child("events"), h.Events, PrePopulate, PostPopulate, PreAbort, PostAbort)
	v.must(h.Image != "" && !strings.ContainsAny(h.Image, " \t\n\f\r"), at.Child("image"), "must name an image")
	v.optional(at.Child("mountPath"), h.MountPath, mountPath)
	v.must(h.MountPath == "" || !slices.Contains(h.Events, PostAbort), at.Child("mountPath"), "the volume is gone by PostAbort, so such a hook cannot mount it")
	v.duration(at.Child("timeout"), h.Timeout)
	v.count(at.Child("backoffLimit"), h.BackoffLimit)
	setOf(v, at.Child("deletePolicy"), h.DeletePolicy, BeforeHookCreation, HookSucceeded, HookFailed)
	if h.FailurePolicy != "" {
		oneOf(v, at.Child("failurePolicy"), h.FailurePolicy, FailurePolicyFail, FailurePolicyIgnore)
	}
}
