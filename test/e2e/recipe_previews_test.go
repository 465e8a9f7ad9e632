package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
)

func TestRecipePreviewsInTheirOwnNamespacesShareOneMigratedSeed(t *testing.T) {
	t.Parallel()
	admin := newScene(t)
	seed := admin.postgresSeed()
	var sent atomic.Int64
	url := admin.serveHandler(withToken("private", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveCounted(w, r, seed, &sent) })))
	class := admin.StorageClass(t, cluster.Class{WaitForFirstConsumer: true})
	const inCatalog = "--namespace=" + v1alpha1.DefaultCatalogNamespace
	admin.MustKubectl(t, "create", "secret", "generic", "shop-token", inCatalog, "--from-literal=token=private")
	admin.apply(admin.recipe("previews/catalog.yaml", "https://files.example.com", url, "postgres:18", postgresImage))
	preview := admin.recipe("previews/preview.yaml", "postgres:18", postgresImage, "      accessModes:", "      storageClassName: "+class+"\n      accessModes:")
	label := func(s scene) { admin.kubectl("label", "namespace", s.Namespace, "example.com/preview=true") }

	first := newScene(t).asTenant()
	first.apply(preview)
	first.AwaitReason(first.Named("data-db-0"), populator.ReasonSourceNotPermitted)
	label(first)
	first.expectRows("db", "DELETE FROM products WHERE name = 'kettle' RETURNING *", "kettle|10\nDELETE 1\n")
	second := newScene(t).asTenant()
	label(second)
	second.apply(preview)
	second.expectRows("db", "SELECT * FROM products", "kettle|10\nteapot|10\n")

	if entry := admin.kubectl("get", "cvsrc/shop", "--output=jsonpath={.status.nextRefresh}"); !strings.HasSuffix(entry, "T03:00:00Z") {
		t.Errorf("the next refresh is at %q, want 03:00", entry)
	}
	admin.awaitPlugin("is unchanged", "refresh", "shop")
	admin.expectSent(&sent, len(seed))
	second.awaitPlugin(`data-db-0 +Populated .* [0-9a-f]{7} `, "list")
	if got, want := second.kubectl("get", "secrets,pods,jobs,pvc", "--output=name"), "pod/db-0\npersistentvolumeclaim/data-db-0\n"; got != want {
		t.Errorf("a preview's namespace has %q, want %q", got, want)
	}
	if _, err := second.Kubectl(t.Context(), "", "get", "secrets", inCatalog, "--kubeconfig="+second.kubeconfig); err == nil || !strings.Contains(err.Error(), "forbidden") {
		t.Errorf("a tenant who asks for the catalog's Secrets gets: %v", err)
	}

	admin.kubectl("delete", "cvsrc/shop", "--wait=false")
	admin.Until("only the previews' volumes", func() bool { return len(admin.Driver.Volumes(class)) == 2 })
	first.expectRows("db", "SELECT * FROM products", "teapot|10\n")
}
