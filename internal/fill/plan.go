package fill

import (
	"cmp"
	"path"
	"strings"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/fill/unpack"
)

// job is one unit of work on a directory: a file, or all the archives of an item.
type job struct {
	target.Unit
	item *item
	// src is nil for a job that reads the item's archives.
	src *source.File
}

// listed is a folder or a link from a listing, which needs no download.
type listed struct {
	item  *item
	stage *target.Stage
	entry target.Entry
}

// plan is all that is to be written to a directory.
type plan struct {
	dir    *target.Dir
	jobs   []*job
	others []listed
	local  []localFile
}

func (p *plan) add(it *item) error {
	if it.single {
		return p.addSingle(it)
	}
	if len(it.archives) > 0 {
		stage := p.dir.Stage(it.path)
		p.jobs = append(p.jobs, &job{item: it, Unit: target.Unit{Key: it.key(stage.Name(), it.archives...), Stage: stage, Need: it.leastUnpacked(), Size: -1}})
		if len(it.files) == 0 {
			return nil
		}
	}
	return p.addTree(it)
}

func (p *plan) addSingle(it *item) error {
	j := &job{item: it, Unit: target.Unit{Size: -1, Meta: meta(&source.File{})}}
	if len(it.files) > 0 {
		j.src = it.files[0]
		j.Meta = meta(j.src)
		if it.unpack == v1alpha1.UnpackNone {
			j.Size, j.Need = j.src.Size, max(j.src.Size, 0)
		}
	}
	dir, base := path.Split(it.path)
	if base == "" || base == "." {
		if base = it.singleName(); base == "." || base == ".." || base == "/" || strings.ContainsRune(base, 0) {
			return failure.Permanentf("the source gives the file no name: end the item's path with one")
		}
	}
	j.Stage, j.Path = p.dir.Stage(dir), base
	j.Key = it.key(j.Stage.Name(), j.files()...)
	p.jobs = append(p.jobs, j)
	return nil
}

// singleName is the name that the source gives to an item's single file.
func (it *item) singleName() string {
	if len(it.files) == 0 {
		return kubeVirtDisk
	}
	return unpackedName(path.Base(it.files[0].Path), it.unpack)
}

// unpackedName takes the endings off a name that would be untrue of the unpacked file.
func unpackedName(name string, how v1alpha1.Unpack) string {
	replace := func(endings ...string) {
		for i := 0; i < len(endings); i += 2 {
			if stem, found := strings.CutSuffix(name, endings[i]); found && strings.Trim(stem, ".") != "" {
				name = stem + endings[i+1]
				return
			}
		}
	}
	if how != v1alpha1.UnpackNone {
		replace(".gz", "", ".zst", "", ".zstd", "", ".xz", "", ".bz2", "", ".lz4", "", ".lzma", "", ".tgz", ".tar", ".tzst", ".tar", ".txz", ".tar", ".tbz2", ".tar")
	}
	if how == v1alpha1.UnpackDiskImage {
		name = unpack.DiskName(name)
	}
	return name
}

func (p *plan) addTree(it *item) error {
	stage := p.dir.Stage(it.path)
	// isFile is false for a folder.
	isFile := make(map[string]bool, len(it.files))
	for _, f := range it.files {
		name, err := target.CleanName(f.Path)
		if err != nil {
			return err
		}
		if err := claim(isFile, name, f.Kind != source.Directory); err != nil {
			return err
		}
		switch {
		case f.Kind == source.Directory:
			p.others = append(p.others, listed{it, stage, target.Entry{Name: name, Type: target.Directory, Meta: meta(f)}})
		case f.Kind == source.Symlink:
			p.others = append(p.others, listed{it, stage, target.Entry{Name: name, Type: target.Symlink, Meta: meta(f), Link: f.Link}})
		case f.Local && f.Size <= maxLocalFile:
			p.local = append(p.local, localFile{it, stage, name, f})
		default:
			p.jobs = append(p.jobs, &job{item: it, src: f, Unit: target.Unit{
				Key: it.key(stage.Name(), f), Stage: stage, Path: name, Size: f.Size, Need: max(f.Size, 0), Meta: meta(f),
			}})
		}
	}
	return nil
}

// claim refuses a listing that needs one name twice, as a bucket with the keys "a" and "a/b" does.
func claim(isFile map[string]bool, name string, file bool) error {
	for ; name != "."; name, file = path.Dir(name), false {
		was, taken := isFile[name]
		switch {
		case !taken:
			isFile[name] = file
		case was && file:
			return failure.Permanentf("two files of the source would both be written at %.200q", name)
		case was || file:
			return failure.Permanentf("the source has %.200q both as a folder and as a file or link", name)
		default:
			return nil
		}
	}
	if file {
		return failure.Permanentf("the source has a file without a name")
	}
	return nil
}

func meta(f *source.File) target.Meta {
	mode := uint32(0o644)
	if f.Kind == source.Directory {
		mode = 0o755
	}
	return target.Meta{Mode: cmp.Or(uint32(f.Mode.Perm()), mode), ModTime: f.ModTime, UID: target.NoOwner, GID: target.NoOwner}
}
