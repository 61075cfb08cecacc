package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/backupfile"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/cmd/warren/internal/progress"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/localapi"
)

func backupCommand() *cobra.Command {
	target := new(apiclient.Target)
	var stopped bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a broker's definitions and messages to one file",
		Long: "Write a broker's definitions and messages to one checksummed file.\n\n" +
			"FILE is replaced only once the new backup is whole. With - it goes to standard output.\n" +
			"With --stopped it is made from the files on --data, which needs no majority, and says what those lack.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var (
				summary backupfile.Summary
				gaps    []string
				err     error
			)
			download := func(out io.Writer) (err error) {
				var body io.ReadCloser
				if stopped {
					body, err = readStopped(cmd.Context(), target, &gaps)
				} else {
					body, err = readRunning(cmd.Context(), target)
				}
				if errors.Is(err, localapi.ErrNotRunning) {
					return fmt.Errorf("%w; to back up a stopped node's files, give --stopped", err)
				} else if err != nil {
					return err
				}
				summary, err = verifyBackup(cmd, io.TeeReader(body, out))
				return cmp.Or(err, body.Close())
			}
			report := cmd.OutOrStdout()
			if args[0] == "-" {
				report, err = cmd.ErrOrStderr(), download(cmd.OutOrStdout())
			} else {
				err = replaceFile(args[0], download)
			}
			if err == nil {
				_, err = fmt.Fprintf(report, "Backed up the definitions and %d messages, in %d bytes.\n%s", summary.Messages, summary.Bytes, warnings(gaps))
			}
			return err
		},
	}
	target.AddFlags(cmd)
	cmd.Flags().BoolVar(&stopped, "stopped", false, "read the data directory of a node that is stopped, and leave it unchanged")
	return cmd
}

func readRunning(ctx context.Context, target *apiclient.Target) (io.ReadCloser, error) {
	client, err := target.Connect()
	if err != nil {
		return nil, err
	}
	return client.Download(ctx, "backup")
}

func verifyBackup(cmd *cobra.Command, file io.Reader) (backupfile.Summary, error) {
	bar := progress.New(cmd.ErrOrStderr(), "messages")
	defer bar.Clear()
	return backupfile.Verify(file, func(s backupfile.Summary) { bar.Show(s.Messages, 0) })
}

// replaceFile gives path its new contents durably, or leaves it as it was. Only its
// owner can read the file, which holds password hashes.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; give - to write to standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return disk.OS{}.SyncDir(filepath.Dir(path))
}

func restoreCommand() *cobra.Command {
	target := new(apiclient.Target)
	var check bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into a running node or cluster that is empty",
		Long: "Load a backup into a running node or cluster that has no queues and no exchanges of its own.\n\n" +
			"A truncated or damaged file is refused before anything changes. With - it comes from standard input.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file := cmd.InOrStdin()
			if args[0] != "-" {
				opened, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer func() { _ = opened.Close() }() // It was only read.
				file = opened
			}
			if !check {
				return restore(cmd, target, file)
			}
			s, err := verifyBackup(cmd, file)
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "The backup of %s is whole, and holds %d messages.\n", s.Taken.UTC().Format(time.RFC3339), s.Messages)
			}
			return err
		},
	}
	target.AddFlags(cmd)
	cmd.Flags().BoolVar(&check, "check", false, "only check the file, which needs no node")
	return cmd
}

func restore(cmd *cobra.Command, target *apiclient.Target, file io.Reader) error {
	client, err := target.Connect()
	if err != nil {
		return err
	}
	// A refusal in the middle of a long upload may be lost with the connection, so
	// the usual ones are found first. The node checks for them all the same.
	if err := client.Do(cmd.Context(), http.MethodPost, "restore?dry_run=true", nil, nil); err != nil {
		return err
	}
	var size int64
	if opened, ok := file.(*os.File); ok {
		if start, err := opened.Seek(0, io.SeekCurrent); err == nil {
			summary, err := verifyBackup(cmd, file)
			if err != nil {
				return err
			}
			file, size = io.NewSectionReader(opened, start, summary.Bytes), summary.Bytes
		}
	}
	upload := &meteredReader{in: file, size: size, bar: progress.New(cmd.ErrOrStderr(), "bytes sent")}
	var report admin.RestoreReport
	if err := client.Upload(cmd.Context(), "restore", upload, &report); err != nil {
		return err
	}
	text := fmt.Sprintf("Restored %d queues and %d messages from the backup of %s.\n",
		report.Counts["queues"], report.Messages, time.UnixMilli(report.TakenAt).UTC().Format(time.RFC3339))
	text += warnings(report.Warnings)
	for _, note := range report.Notes {
		text += "Note: " + note + "\n"
	}
	_, err = io.WriteString(cmd.OutOrStdout(), text)
	return err
}

type meteredReader struct {
	in         io.Reader
	read, size int64
	bar        *progress.Bar
}

func (r *meteredReader) Read(b []byte) (int, error) {
	n, err := r.in.Read(b)
	r.read += int64(n)
	if r.bar.Show(r.read, r.size); err != nil {
		r.bar.Clear()
	}
	return n, err
}
