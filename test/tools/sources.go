package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// conda is a tool from conda-forge. The packages are name=version, separated by spaces.
func conda(packages, path string) tool { return tool{condaSource(packages), path} }

// debian is a tool from Debian packages, separated by spaces, which are unpacked and not installed. Their
// dependencies are not followed. The machine's release pins the version: Debian withdraws superseded builds.
func debian(packages, path string) tool { return tool{debianSource(packages), path} }

// goTool is a main package, at the version that the module in release-tools/go/<module> requires.
func goTool(module, pkg string) tool {
	source := goSource{module, pkg}
	return tool{source, source.binary()}
}

// goFolder is a folder of a module that the one in release-tools/go/<module> requires.
func goFolder(module, required, folder string) tool {
	return tool{goFolderSource{goSource{module, required}, folder}, folder}
}

type condaSource string

func (s condaSource) key() (string, error) {
	return "conda/" + strings.NewReplacer(" ", "_", "=", "-").Replace(string(s)), nil
}

func (s condaSource) install(ctx context.Context, dir string, run func(*exec.Cmd) error) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if installer, err := exec.LookPath(name); err == nil {
			// Installers share one package cache, which they do not all guard against each other.
			held, err := lock(ctx, filepath.Join(filepath.Dir(dir), "installer.lock"))
			if err != nil {
				return err
			}
			args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
			err = run(exec.CommandContext(ctx, installer, append(args, strings.Fields(string(s))...)...))
			return errors.Join(err, held.Close())
		}
	}
	return errors.New("it comes from conda-forge, and none of micromamba, mamba and conda is on PATH. " +
		"micromamba is one file and needs no root: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html")
}

type debianSource string

func (s debianSource) key() (string, error) {
	return "debian/" + strings.ReplaceAll(string(s), " ", "_"), nil
}

func (s debianSource) install(ctx context.Context, dir string, run func(*exec.Cmd) error) error {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("it comes from the Debian package %s: %w", s, errNoApt)
	}
	// With lists of its own, apt needs no root and leaves the machine's as they are.
	work := filepath.Join(dir, ".apt")
	if err := os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755); err != nil {
		return err
	}
	for _, args := range [][]string{{"update"}, append([]string{"download"}, strings.Fields(string(s))...)} {
		cmd := exec.CommandContext(ctx, "apt-get", append([]string{
			"-qq", "-o", "Dir::State::Lists=" + filepath.Join(work, "lists"), "-o", "Dir::Cache=" + work,
		}, args...)...)
		cmd.Dir = work
		if err := run(cmd); err != nil {
			return err
		}
	}
	debs, err := fs.Glob(os.DirFS(work), "*.deb")
	if err != nil {
		return err
	}
	// Newer releases keep in /usr what older ones keep at the top.
	for _, merged := range []string{"bin", "sbin", "lib"} {
		if err := os.MkdirAll(filepath.Join(dir, "usr", merged), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(filepath.Join("usr", merged), filepath.Join(dir, merged)); err != nil {
			return err
		}
	}
	for _, deb := range debs {
		unpack := `dpkg-deb --fsys-tarfile "$1" >"$1.tar" && tar --keep-directory-symlink -xf "$1.tar" -C "$2"`
		if err := run(exec.CommandContext(ctx, "sh", "-c", unpack, "sh", filepath.Join(work, deb), dir)); err != nil {
			return err
		}
	}
	return os.RemoveAll(work)
}

var errNoApt = errors.New("this machine has no apt-get, so install the program with its own package manager and put it on PATH")

type goSource struct{ module, pkg string }

// binary is the name that `go install` would give the program.
func (s goSource) binary() string {
	parts := strings.Split(s.pkg, "/")
	if last := parts[len(parts)-1]; len(parts) > 1 && last[0] == 'v' && strings.Trim(last[1:], "0123456789") == "" {
		return parts[len(parts)-2]
	}
	return parts[len(parts)-1]
}

func (s goSource) dir() (string, error) {
	root, err := Root()
	return filepath.Join(root, "release-tools", "go", s.module), err
}

// key covers every file of the module, since some modules hold programs of our own.
func (s goSource) key() (string, error) {
	dir, err := s.dir()
	if err != nil {
		return "", err
	}
	hash, module := sha256.New(), os.DirFS(dir)
	err = fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(module, name)
		fmt.Fprintf(hash, "%s %x\n", name, sha256.Sum256(content))
		return err
	})
	if err != nil {
		return "", fmt.Errorf("reading the module in %s: %w", dir, err)
	}
	return fmt.Sprintf("go/%s-%.6x", s.binary(), hash.Sum(nil)), nil
}

func (s goSource) install(ctx context.Context, dir string, run func(*exec.Cmd) error) error {
	module, err := s.dir()
	if err != nil {
		return err
	}
	return run(GoBuild(ctx, module, "-ldflags=-s -w", "-o", filepath.Join(dir, s.binary()), s.pkg))
}

type goFolderSource struct {
	goSource
	folder string
}

func (s goFolderSource) install(ctx context.Context, dir string, run func(*exec.Cmd) error) error {
	module, err := s.dir()
	if err != nil {
		return err
	}
	script := `go mod download "$1" && mkdir -p "$3/$2" && cp "$(go list -m -f '{{.Dir}}' "$1")/$2"/* "$3/$2"`
	cmd := exec.CommandContext(ctx, "sh", "-c", script, "sh", s.pkg, s.folder, dir)
	cmd.Dir = module
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	return run(cmd)
}

// GoBuild returns a `go build` in dir with the Makefile's settings, so that all builds share one cache.
func GoBuild(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build", "-trimpath", "-buildvcs=false"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return cmd
}
