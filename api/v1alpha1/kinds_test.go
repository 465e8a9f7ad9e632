package v1alpha1

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEveryKindIsDeclared(t *testing.T) {
	var fields, declared []string
	for i := range reflect.TypeFor[Item]().NumField() {
		field := reflect.TypeFor[Item]().Field(i)
		if field.Type.Kind() != reflect.Pointer || field.Type.Elem().Kind() != reflect.Struct {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields = append(fields, name)

		var item Item
		source, ref := reflect.New(field.Type.Elem()), &LocalReference{Name: name}
		if secret := source.Elem().FieldByName("SecretRef"); secret.IsValid() {
			secret.Set(reflect.ValueOf(ref))
		} else {
			ref = nil
		}
		reflect.ValueOf(&item).Elem().FieldByIndex(field.Index).Set(source)
		if item.SecretRef() != ref {
			t.Errorf("the Secret of %s would not be mounted, and would pass to another namespace", name)
		}
	}
	for _, k := range (&Item{}).kinds() {
		declared = append(declared, k.name)
	}
	if diff := cmp.Diff(fields, declared); diff != "" {
		t.Errorf("the kinds differ (-Item's fields +declared):\n%s", diff)
	}
}

// The generator of the CRD reads only comments, so their rules must spell the kinds out.
func TestTheRulesOfTheCRDNameEveryKind(t *testing.T) {
	for _, rule := range []struct{ file, marker, before, after string }{
		{"item.go", "exists_one", "has(self.", ")"},
		{"types.go", "at most 120 KiB of text", "has(i.", ") ?"},
		{"types.go", `name="First Source"`, "'", "'"},
	} {
		text, err := os.ReadFile(rule.file)
		if err != nil {
			t.Fatal(err)
		}
		var found string
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, "+kubebuilder") && strings.Contains(line, rule.marker) {
				found = line
			}
		}
		for _, k := range (&Item{}).kinds() {
			// An upload has no address, and so no text to count or to show.
			if (k.name != "upload" || rule.file == "item.go") && !strings.Contains(found, rule.before+k.name+rule.after) {
				t.Errorf("the marker with %q in %s leaves out %s", rule.marker, rule.file, k.name)
			}
		}
	}
}
