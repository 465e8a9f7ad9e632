package state

import (
	"encoding/json"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// SpecHash stands for all of a source but its type, metadata and status. Of our own
// kinds it also leaves out the fields that say when, and for whom, the data is fetched.
func SpecHash(source *unstructured.Unstructured) string {
	content := maps.Clone(source.Object)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	if spec, ok := content["spec"].(map[string]any); ok && source.GroupVersionKind().Group == "volprime.io" {
		spec = maps.Clone(spec)
		for _, field := range []string{"cache", "refresh", "namespaceSelector"} {
			delete(spec, field)
		}
		content["spec"] = spec
	}
	// The content came from JSON, and maps are written in the order of their keys.
	data, _ := json.Marshal(content)
	return Hash(string(data))
}

// Revision is the value of the populated-revision annotation: the source's
// [SpecHash], then what each item resolved to, with commas between.
func Revision(specHash string, items []string) string {
	return strings.Join(append([]string{specHash}, items...), ",")
}

// SpecOfRevision returns the [SpecHash] in a [Revision].
func SpecOfRevision(revision string) string {
	hash, _, _ := strings.Cut(revision, ",")
	return hash
}

// ItemsOfRevision returns what each item resolved to in a [Revision].
func ItemsOfRevision(revision string) []string { return strings.Split(revision, ",")[1:] }
