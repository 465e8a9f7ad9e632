package e2e

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/test/tools"
)

// laptop is a user of the scene's namespace, whose connections to the API server pass through the test.
type laptop struct {
	scene
	dir, kubeconfig string
	// sent counts the bytes towards the API server.
	sent atomic.Int64

	mu    sync.Mutex
	conns []net.Conn
	// Once sent has passed limit, reached is closed, and no bulk passes until resumed is.
	limit            int64
	reached, resumed chan struct{}
}

// newLaptop gives its user a ClusterRole in the namespace.
func (s scene) newLaptop(role string) *laptop {
	s.T.Helper()
	l, user := &laptop{scene: s, dir: s.T.TempDir()}, role+"-of-"+s.Namespace
	s.kubectl("create", "rolebinding", user, "--clusterrole="+role, "--user="+user)
	s.Until("the role to apply", func() bool {
		_, err := s.Kubectl(s.T.Context(), "", "auth", "can-i", "get", "volumesources", "--namespace="+s.Namespace, "--as="+user)
		return err == nil
	})
	config := s.User(user)
	server, err := url.Parse(config.Host)
	s.Check(err)
	listener, err := new(net.ListenConfig).Listen(s.T.Context(), "tcp", net.JoinHostPort(server.Hostname(), "0"))
	s.Check(err)
	s.T.Cleanup(func() { _ = listener.Close(); l.drop() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(near, server.Host)
		}
	}()
	config.Host = "https://" + listener.Addr().String()
	l.kubeconfig, err = s.WriteKubeconfig(config)
	s.Check(err)
	return l
}

func (l *laptop) relay(near net.Conn, server string) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(l.T.Context(), "tcp", server)
	if err != nil {
		return
	}
	defer far.Close()
	l.mu.Lock()
	l.conns = append(l.conns, near, far)
	l.mu.Unlock()
	go func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}()
	for buffer, passed := make([]byte, 64<<10), 0; ; {
		n, err := near.Read(buffer)
		if l.sent.Add(int64(n)); passed > 256<<10 {
			l.hold()
		}
		if _, failed := far.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
		passed += n
	}
}

func (l *laptop) hold() {
	l.mu.Lock()
	resumed, held := l.resumed, l.resumed != nil && l.sent.Load() > l.limit
	if held && l.reached != nil {
		close(l.reached)
		l.reached = nil
	}
	l.mu.Unlock()
	if held {
		select {
		case <-resumed:
		case <-l.T.Context().Done():
		}
	}
}

// drop cuts all connections.
func (l *laptop) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
}

// sh runs a script in the laptop's folder.
func (l *laptop) sh(script string, args ...string) string {
	l.T.Helper()
	cmd := exec.CommandContext(l.T.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = l.dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		l.T.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

var buildPlugin = sync.OnceValues(func() (string, error) { return tools.Binary(context.Background(), "./cmd/kubectl-volprime") })

// uploading is a run of `kubectl volprime upload`.
type uploading struct {
	*exec.Cmd
	scene
	output bytes.Buffer
	ended  chan struct{}
}

func (l *laptop) upload(args ...string) *uploading {
	l.T.Helper()
	program, err := buildPlugin()
	l.Check(err)
	ctx, cancel := context.WithTimeout(l.T.Context(), 5*time.Minute)
	args = append([]string{"upload", "--kubeconfig=" + l.kubeconfig, "--namespace=" + l.Namespace}, args...)
	u := &uploading{Cmd: exec.CommandContext(ctx, program, args...), scene: l.scene, ended: make(chan struct{})}
	u.Dir, u.Stdout, u.Stderr, u.Env = l.dir, &u.output, &u.output, []string{"HOME=" + l.dir}
	l.Check(u.Start())
	go func() {
		defer close(u.ended)
		defer cancel()
		_ = u.Wait()
	}()
	return u
}

// midway starts an upload, and calls do while it is held up after so many bytes, once the claim shows progress.
func (l *laptop) midway(bytes int64, do func(*uploading), args ...string) *uploading {
	l.T.Helper()
	reached, resumed := make(chan struct{}), make(chan struct{})
	defer close(resumed)
	l.mu.Lock()
	l.limit, l.reached, l.resumed = l.sent.Load()+bytes, reached, resumed
	l.mu.Unlock()
	u := l.upload(args...)
	select {
	case <-reached:
	case <-u.ended:
		l.T.Fatalf("the upload ended too early:\n%s", &u.output)
	}
	l.Until("the worker to show progress", func() bool {
		log, _ := l.Client.CoreV1().Pods(l.Namespace).GetLogs(l.worker(args[0]), &corev1.PodLogOptions{}).DoRaw(l.T.Context())
		return strings.Contains(string(log), "progress:")
	})
	do(u)
	return u
}

// worker returns the name of the claim's running worker.
func (s scene) worker(claim string) string {
	s.T.Helper()
	pods, err := s.Client.CoreV1().Pods(s.Namespace).List(s.T.Context(), metav1.ListOptions{
		LabelSelector: "volprime.io/claim-uid=" + string(s.Current(s.Named(claim)).UID), FieldSelector: "status.phase=Running",
	})
	if s.Check(err); len(pods.Items) != 1 {
		s.T.Fatalf("claim %s has %d running pods", claim, len(pods.Items))
	}
	return pods.Items[0].Name
}

// ends waits for the exit status, which is -1 after SIGKILL.
func (u *uploading) ends(status int, words ...string) {
	u.T.Helper()
	<-u.ended
	for _, word := range append(words, "") {
		if u.ProcessState.ExitCode() != status || !strings.Contains(u.output.String(), word) {
			u.T.Fatalf("%v: got %v, want status %d and %q:\n%s", u.Args[4:], u.ProcessState, status, word, &u.output)
		}
	}
	u.T.Logf("%v:\n%s", u.Args[4:], &u.output)
}
