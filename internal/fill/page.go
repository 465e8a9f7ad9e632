package fill

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

var (
	pageEndings = strings.Fields(".html .htm .xhtml .xht .shtml .mhtml .hta")
	// markupEndings may hold HTML that a server does not send as a page.
	markupEndings = strings.Fields(".txt .md .xml .svg .tmpl .tpl .template .j2 .jinja .jinja2 .gohtml .hbs .mustache .ejs .erb .twig .vue .svelte .php .jsp .asp .aspx")
	// binaryEndings are those of formats that are never JSON or XML.
	binaryEndings = strings.Fields(".safetensors .gguf .ggml .onnx .pt .pth .ckpt .pkl .h5 .hdf5 .npy .npz .tflite .parquet .arrow .feather .avro .orc " +
		".sqlite .tar .zip .7z .rar .gz .tgz .zst .xz .bz2 .lz4 .lzma .jar .whl .deb .rpm .iso .img .qcow2 .vmdk .vhd .vhdx .vdi .ova .pdf .png .jpg .jpeg .mp4 .xlsx")

	htmlStart  = regexp.MustCompile(`(?is)^(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*<(?:!doctype\s+html|html|head|body|title|meta|script|form)[\s>]`)
	tagStart   = regexp.MustCompile(`^<[?!A-Za-z]`)
	errorStart = regexp.MustCompile(`^(?:<\?xml[^>]*>\s*)?<(?:Error|ListBucketResult|EnumerationResults)[\s>]`)
	lfsStart   = regexp.MustCompile(`^version https://(?:git-lfs|hawser)\.github\.com/spec/v1\s+(?:ext-.*\s+)*oid `)
)

// screen returns what refuses a page or a message in the place of an item's single file, or nil if the file is known to
// be what the user wants. A tree holds whatever its listing says.
func (w *worker) screen(it *item, src *source.File) func(head []byte, mediaType string) error {
	spec := &w.Spec.Items[it.index]
	// A store's own digest would match a page that was uploaded by mistake.
	if !it.single || it.unpack != v1alpha1.UnpackNone || spec.Inline != nil || spec.OCI != nil || isSent(spec) || strings.HasPrefix(src.Digest.String(), "sha") {
		return nil
	}
	_, base := path.Split(it.path)
	ending := strings.ToLower(cmp.Or(path.Ext(strings.TrimSuffix(base, ".")), path.Ext(src.Path)))
	if spec.HTTP == nil && !slices.Contains(binaryEndings, ending) {
		// A bucket's reply is tied to its object, so only the name can show that the object is not the data.
		return nil
	}
	return func(head []byte, mediaType string) error {
		if what := standIn(head, mediaType, ending); what != "" {
			return failure.Refusedf("the source sent %s; if that is what you want, give its sha256", what)
		}
		return nil
	}
}

// standIn says what came in the place of a file whose name has this ending, or "" if it may be the file.
func standIn(head []byte, mediaType, ending string) string {
	head = bytes.TrimSpace(bytes.TrimPrefix(head, []byte("\uFEFF")))
	asPage := mediaType == "text/html" || mediaType == "application/xhtml+xml"
	binary := slices.Contains(binaryEndings, ending)
	switch {
	case lfsStart.Match(head):
		return "a Git LFS pointer, not the file that it stands for: use the link that resolves it, or a git item"
	case slices.Contains(pageEndings, ending), !asPage && slices.Contains(markupEndings, ending):
		return ""
	case htmlStart.Match(head), asPage && tagStart.Match(head) && ending != ".xml" && ending != ".svg":
		return "an HTML page, such as a sign-in form, a confirmation or a folder's index, and the file's name does not end in .html: check the URL and the credentials"
	case errorStart.Match(head) && ending != ".xml" || binary && bytes.HasPrefix(head, []byte("<?xml")):
		return "an XML error message or listing: check the URL and the credentials"
	case (binary || ending == ".bin" && strings.HasSuffix(mediaType, "json")) && len(head) > 0 && (head[0] == '{' || head[0] == '[') && json.Valid(head):
		return "JSON text, perhaps an error message, for a " + ending + " file: check the URL and the credentials"
	}
	return ""
}
