package plugin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/source/glob"
	"github.com/volprime/volprime/internal/transfer"
	"github.com/volprime/volprime/internal/transfer/sender"
)

var errInterrupted = errors.New("interrupted: the same command sends the rest")

type uploader struct {
	*creator
	flags  *pflag.FlagSet
	member string
	// local is the file or the folder, and data its listing.
	local string
	data  *sender.Data
}

func (s *session) uploadCommand() *cobra.Command {
	u := &uploader{creator: &creator{session: s}}
	cmd := &cobra.Command{
		Use:   "upload CLAIM FILE|FOLDER",
		Short: "Send a local file or folder to a claim",
		Long: `Send a local file or folder to a claim, and wait until that is Bound. The claim
and its source are made if they are missing. After an interruption, the same
command sends only the rest.`,
		Example: `  kubectl volprime upload corpus ./data/
  kubectl volprime upload root-disk ./server.vmdk --volume-mode Block
  kubectl volprime upload site ./site.tar.gz --unpack Archive`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("upload takes a claim's name and one file or folder, but got %d arguments; see `%s --help`", len(args), cmd.CommandPath())
			}
			return nil
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return s.completeClaims(cmd, args, typed)
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
	}
	u.flags = cmd.Flags()
	u.addFlags(cmd)
	u.flags.StringVar(&u.member, "member", "", "`PATH` of the disk in an archive that has several")
	limit := addTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		// A second Ctrl-C ends the program at once.
		context.AfterFunc(ctx, stop)
		u.local = args[1]
		err := limit.run(ctx, func(ctx context.Context) error { return u.run(ctx, args[0]) })
		if err != nil && ctx.Err() != nil {
			return errInterrupted
		}
		return err
	}
	return cmd
}

func (u *uploader) run(ctx context.Context, argument string) error {
	name, err := claimName(argument)
	if err != nil {
		return err
	}
	printer, err := u.check(name)
	if err != nil {
		return err
	}
	if err := u.open(ctx); err != nil {
		return err
	}
	defer u.data.Close()
	claim, objects, err := u.prepare(ctx, name)
	if err == nil && len(objects) > 0 {
		err = u.print(printer, objects)
	}
	if err != nil || u.dryRun != "none" {
		return err
	}
	if u.output.format() != "" {
		// What a program reads is all that goes to stdout.
		u.Out = u.ErrOut
	}
	return u.send(ctx, claim)
}

// open lists the local data, and checks it against the flags that are about it alone.
func (u *uploader) open(ctx context.Context) error {
	filter, err := glob.New(v1alpha1.Filter{Include: u.include, Exclude: u.exclude})
	if err != nil {
		return err
	}
	var keep sender.Filter
	if len(u.include)+len(u.exclude) > 0 {
		keep = filter
	}
	if u.data, err = sender.OpenLocal(ctx, u.local, keep); err != nil {
		return fmt.Errorf("reading the data to upload: %w", err)
	}
	switch folder := u.data.Offer.Kind == transfer.Folder; {
	case keep != nil && !folder:
		err = fmt.Errorf("--include and --exclude choose from a folder, which %s is not", u.local)
	case keep != nil && u.data.Offer.Files == 0:
		err = fmt.Errorf("--include and --exclude leave no file of %s", u.local)
	case u.sha256 != "" && folder:
		err = fmt.Errorf("--sha256 is that of a single file, but %s is a folder", u.local)
	case u.sha256 != "":
		err = u.verify(ctx)
	}
	if err != nil {
		return errors.Join(err, u.data.Close())
	}
	return nil
}

// verify compares the file with --sha256, and has the worker do the same with what reaches it.
func (u *uploader) verify(ctx context.Context) error {
	f, err := os.Open(u.local)
	if err != nil {
		return err
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return err
	}
	got := fmt.Sprintf("%x", sum.Sum(nil))
	if want := strings.TrimPrefix(u.sha256, "sha256:"); !strings.EqualFold(got, want) {
		return fmt.Errorf("checksum mismatch: --sha256 is %s, but %s has %s", want, u.local, got)
	}
	u.data.Offer.SHA256 = got
	return nil
}
