// Package peers runs the real programs that the worker is tested and measured against.
package peers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/volprime/volprime/test/daemon"
	"github.com/volprime/volprime/test/tools"
)

// Nginx serves the folder root on loopback, and keeps its own files in dir. config goes into the server block.
func Nginx(ctx context.Context, dir, root, config string) (url string, stop func(), err error) {
	program, err := tools.Path(ctx, "nginx")
	if err != nil {
		return "", nil, err
	}
	ports, err := daemon.Ports(1)
	if err != nil {
		return "", nil, err
	}
	address := "127.0.0.1:" + ports[0]
	conf := filepath.Join(dir, "nginx.conf")
	err = os.WriteFile(conf, fmt.Appendf(nil, `
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; sendfile on; default_type application/octet-stream;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  limit_conn_zone $binary_remote_addr zone=clients:1m;
  server { listen %s; root %q; %s }
}`, address, root, config), 0o600)
	if err != nil {
		return "", nil, err
	}
	cmd := exec.Command(program, "-p", dir, "-e", "stderr", "-c", conf)
	stop, err = daemon.Start(ctx, cmd, filepath.Join(dir, "nginx.log"), daemon.Listening(address))
	return "http://" + address, stop, err
}

// QemuImg returns the words of a command that runs qemu-img with the libraries that were unpacked beside it.
func QemuImg(ctx context.Context) ([]string, error) { return withLibraries(ctx, "qemu-img") }

// MkfsXFS is like QemuImg.
func MkfsXFS(ctx context.Context) ([]string, error) { return withLibraries(ctx, "mkfs.xfs") }

// Genisoimage is like QemuImg.
func Genisoimage(ctx context.Context) ([]string, error) { return withLibraries(ctx, "genisoimage") }

func withLibraries(ctx context.Context, name string) ([]string, error) {
	if program, err := exec.LookPath(name); err == nil {
		return []string{program}, nil
	}
	program, err := tools.Path(ctx, name)
	if err != nil {
		return nil, err
	}
	libraries, err := filepath.Glob(filepath.Join(filepath.Dir(program), "..", "lib", "*-linux-gnu"))
	return []string{"env", "LD_LIBRARY_PATH=" + strings.Join(libraries, ":"), program}, err
}
