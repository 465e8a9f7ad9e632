package bucket

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// hadoopMarker ends the name of the empty object that Hadoop and EMR leave beside each folder.
const hadoopMarker = "_$folder$"

func (s *bucketSource) prefix(ctx context.Context, store Store) (*source.Listing, error) {
	var files []source.File
	var example string
	found, kept := 0, 0
	witnesses, tokens := newWitnesses(ctx, s.env, store, s.URL), map[string]bool{}
	for token := ""; ; {
		var objects []Object
		var next string
		err := s.env.Retry(ctx, func() (err error) {
			objects, next, err = store.List(ctx, s.Key, token)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			name, below := strings.CutPrefix(object.Key, s.Key)
			if !below {
				return nil, failure.Refusedf("listing %s gave %q, which is not below it", s.URL, object.Key)
			}
			folder := object.Folder || name == "" || strings.HasSuffix(name, "/")
			if object.Size == 0 && strings.HasSuffix(name, hadoopMarker) {
				name, folder = strings.TrimSuffix(name, hadoopMarker), true
			}
			name = tidy(name)
			if folder {
				if name != "" && s.filter.Keeps(name+"/") {
					files = append(files, source.File{Path: name, Kind: source.Directory})
				}
				continue
			}
			if found++; example == "" {
				example = name
			}
			if s.filter.Keeps(name) {
				files = append(files, (&entry{store, object, witnesses}).file(name))
				witnesses.consider(object)
				kept++
			}
		}
		if next == "" {
			break
		} else if tokens[next] {
			return nil, failure.Refusedf("listing %s gave the same page twice", s.URL)
		}
		token, tokens[next] = next, true
	}
	if kept == 0 {
		return nil, s.filter.NothingLeft("the prefix "+s.URL, found, example)
	}
	files, err := s.untangle(files)
	if err == nil && len(files) == 1 && files[0].Kind == source.Regular && files[0].Size > maxSnapshot {
		err = s.addDigest(ctx, &files[0])
	}
	if err != nil {
		return nil, err
	}
	return &source.Listing{Revision: source.HashFiles(files), Files: files}, nil
}

// tidy drops the empty and "." parts of a key, which no filesystem can keep. It leaves "..", for the worker to refuse.
func tidy(name string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." }), "/")
}

// untangle settles the keys that want the same place on a filesystem. An empty object with a folder's name is that
// folder's marker. Any other clash would lose data.
func (s *bucketSource) untangle(files []source.File) ([]source.File, error) {
	folders := map[string]bool{"": true}
	for i := range files {
		folder := files[i].Path
		if files[i].Kind != source.Directory {
			folder = path.Dir(folder)
		}
		for ; folder != "." && !folders[folder]; folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	taken := make(map[string]bool, len(files))
	out := files[:0]
	for _, file := range files {
		switch {
		case file.Kind == source.Directory && taken[file.Path], file.Kind == source.Regular && folders[file.Path] && file.Size == 0:
			continue
		case file.Kind == source.Regular && folders[file.Path]:
			return nil, failure.Permanentf("in %s, %q is both an object and a folder, which a volume cannot hold: exclude one of them", s.URL, file.Path)
		case taken[file.Path]:
			return nil, failure.Permanentf("in %s, two keys that differ only in their slashes or dots would both be written to %q", s.URL, file.Path)
		}
		taken[file.Path] = true
		out = append(out, file)
	}
	return out, nil
}
