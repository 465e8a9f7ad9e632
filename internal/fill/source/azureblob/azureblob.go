// Package azureblob is the azureBlob source: Azure Blob Storage, through its REST API.
package azureblob

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/bucket"
	"github.com/volprime/volprime/internal/fill/source/remote"
	"github.com/volprime/volprime/internal/fill/source/web"
)

// apiVersion is the first that can list names with characters that XML forbids.
const apiVersion = "2021-12-02"

// New returns the source for a blob or a prefix. With identity, an item that has no Secret uses the pod's own.
func New(env *source.Env, spec *v1alpha1.AzureBlobSource, identity bool) (source.Source, error) {
	at, err := locate(spec.URL)
	if err != nil {
		return nil, err
	}
	return bucket.New(env, bucket.Options{
		URL: at.container.String() + "/" + at.name, Key: at.name, SHA256: spec.SHA256, SHA512: spec.SHA512, Filter: spec.Filter,
		Connect: func(ctx context.Context) (bucket.Store, error) {
			credentials, err := findCredentials(ctx, env, at, spec.SecretRef, identity)
			if err != nil {
				return nil, err
			}
			client := remote.Authorized(env.Client, at.container, func(req *http.Request) error {
				req.Header.Set("X-Ms-Version", apiVersion)
				addQuery(req, at.query)
				return credentials.authorize(req)
			})
			return &store{client: client, container: at.container.String(), whose: credentials.whose}, nil
		},
	})
}

type location struct {
	account   string
	container *url.URL
	name      string
	// query is the URL's own: a SAS token, or a blob's snapshot or version.
	query url.Values
}

func locate(address string) (location, error) {
	u, err := url.Parse(address)
	if err != nil {
		return location{}, failure.Permanentf("the url is not a valid URL")
	}
	at := location{container: &url.URL{Scheme: u.Scheme, Host: u.Host}, query: parseQuery(u.RawQuery)}
	first, rest, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	host := strings.ToLower(u.Hostname())
	label, _, dotted := strings.Cut(host, ".")
	// Emulators have no host name for each account, and put it in the path.
	if !strings.Contains(host, ".blob.") && (!dotted || net.ParseIP(host) != nil || u.Port() != "" || first == "devstoreaccount1") {
		container, name, found := strings.Cut(rest, "/")
		if !found || container == "" {
			return location{}, failure.Permanentf("on the host %s the url must be /account/container/name, /account/container/prefix/ or /account/container/", u.Host)
		}
		at.account, at.container.Path, at.name = first, "/"+first+"/"+container, name
	} else {
		at.account, at.container.Path, at.name = strings.TrimSuffix(label, "-secondary"), "/"+first, rest
	}
	return at, nil
}

// parseQuery keeps a "+", which in a SAS token is a signature's own and never a space.
func parseQuery(query string) url.Values {
	values, _ := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
	return values
}

func addQuery(req *http.Request, values url.Values) {
	if len(values) > 0 {
		req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+encode(values), "&")
	}
}

func encode(values url.Values) string { return strings.ReplaceAll(values.Encode(), "+", "%20") }

type store struct {
	client    *http.Client
	container string
	whose     string
}

// explain keeps only the code of Azure's error, because the rest repeats signatures.
func (s *store) explain(resp *http.Response) error {
	code, hint := resp.Header.Get("X-Ms-Error-Code"), ""
	switch {
	case code == "BlobArchived":
		hint = "rehydrate the blob, or exclude it"
	// Azure tells an anonymous caller that a private container does not exist.
	case remote.Denied(resp.StatusCode), code == "PublicAccessNotPermitted", code == "ResourceNotFound" && s.whose == "":
		hint = bucket.Hint(s.whose)
	}
	return bucket.NotFound(resp, remote.Failure(resp, code, hint))
}

func (s *store) blobURL(name string) string {
	return s.container + "/" + remote.EscapePath(name)
}

// properties is what both a listing and a HEAD say about a blob.
type properties struct {
	Modified     string `xml:"Last-Modified"`
	ETag         string `xml:"Etag"`
	Size         int64  `xml:"Content-Length"`
	MD5          string `xml:"Content-MD5"`
	ResourceType string
}

func (p properties) object(name, isFolder string) bucket.Object {
	object := bucket.Object{Key: name, Size: p.Size, Version: strings.Trim(p.ETag, `"`), Folder: p.ResourceType == "directory" || strings.EqualFold(isFolder, "true")}
	object.ModTime, _ = http.ParseTime(p.Modified)
	if sum, _ := base64.StdEncoding.DecodeString(p.MD5); len(sum) == md5.Size {
		object.Digest = &source.Digest{Algorithm: "md5", New: md5.New, Sum: sum}
	}
	return object
}

func (s *store) Stat(ctx context.Context, name string) (bucket.Object, error) {
	resp, err := remote.Request{Client: s.client, Method: http.MethodHead, URL: s.blobURL(name), Explain: s.explain}.Do(ctx)
	if err != nil {
		return bucket.Object{}, err
	}
	defer resp.Body.Close()
	header := resp.Header.Get
	if resp.ContentLength < 0 || header("ETag") == "" {
		return bucket.Object{}, failure.Refusedf("%s gave no size or no ETag, so it is not a blob; is it a login page?", s.blobURL(name))
	}
	return properties{header("Last-Modified"), header("ETag"), resp.ContentLength, header("Content-MD5"), header("X-Ms-Resource-Type")}.
		object(name, header("X-Ms-Meta-Hdi_isfolder")), nil
}

func (s *store) List(ctx context.Context, prefix, token string) ([]bucket.Object, string, error) {
	query := url.Values{"restype": {"container"}, "comp": {"list"}, "include": {"metadata"}, "maxresults": {"1000"}}
	if prefix != "" {
		query.Set("prefix", prefix)
	}
	if token != "" {
		query.Set("marker", token)
	}
	var page struct {
		XMLName    xml.Name `xml:"EnumerationResults"`
		NextMarker string
		Blobs      []struct {
			Name struct {
				Text    string `xml:",chardata"`
				Encoded bool   `xml:",attr"`
			}
			Properties properties
			IsFolder   string `xml:"Metadata>hdi_isfolder"`
		} `xml:"Blobs>Blob"`
	}
	_, err := remote.Decode(ctx, remote.Request{Client: s.client, URL: s.container + "?" + encode(query), Explain: s.explain}, xml.Unmarshal, &page)
	if err != nil {
		return nil, "", err
	}
	objects := make([]bucket.Object, len(page.Blobs))
	for i, blob := range page.Blobs {
		name := blob.Name.Text
		if blob.Name.Encoded {
			if name, err = url.PathUnescape(name); err != nil {
				return nil, "", failure.Refusedf("the listing of %s has a malformed name: %w", s.container, err)
			}
		}
		objects[i] = blob.Properties.object(name, blob.IsFolder)
	}
	return objects, page.NextMarker, nil
}

func (s *store) Open(ctx context.Context, object bucket.Object, r source.Range) (*source.Body, error) {
	blob := web.Object{Client: s.client, URL: s.blobURL(object.Key), Explain: s.explain, Describe: func(reply *source.Reply, header http.Header) {
		reply.Version, reply.Digest = strings.Trim(header.Get("ETag"), `"`), source.Offered(header, reply.Partial)
	}}
	if object.Version != "" {
		blob.Header = http.Header{"If-Match": {`"` + object.Version + `"`}}
	}
	return blob.Open(ctx, r)
}
