//go:build unix

package target

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/volprime/volprime/internal/fill/failure"
)

// explainDenied is explain for the target itself, whose owner it can name.
func explainDenied(path string, err error) error {
	info, statErr := os.Stat(path)
	if !errors.Is(err, fs.ErrPermission) || statErr != nil {
		return explain(err)
	}
	stat := info.Sys().(*syscall.Stat_t)
	remedy := fmt.Sprintf("set spec.pod.securityContext.runAsUser to %d", stat.Uid)
	if info.Mode()&0o060 == 0o060 {
		remedy = fmt.Sprintf("set spec.pod.securityContext.supplementalGroups to [%d], or its runAsGroup to %d", stat.Gid, stat.Gid)
	}
	if info.IsDir() {
		remedy += ", or use a volume to which fsGroup applies"
	}
	return failure.Permanentf("permission denied: user %d, group %d may not write to %s, which belongs to user %d, group %d, with mode %04o; %s",
		os.Geteuid(), os.Getegid(), path, stat.Uid, stat.Gid, uint32(info.Mode().Perm()), remedy)
}
