package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker/offline"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/internal/disk"
)

func recoverCommand(target *apiclient.Target) *cobra.Command {
	var confirmed bool
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make a stopped node a cluster of one, when the majority is lost for good",
		Long: "Make the stopped node on --data a cluster of one, with all that its logs hold.\n\n" +
			"It says what may be missing, and asks before it changes anything. Run it on one node only.\n" +
			"The other members can then join only with empty data directories.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := openStopped(target, disk.OS{})
			if err != nil {
				return err
			}
			return errors.Join(recoverNode(cmd, dir, confirmed), dir.Close())
		},
	}
	cmd.Flags().BoolVar(&confirmed, "yes", false, "do not ask")
	return cmd
}

func openStopped(target *apiclient.Target, fs disk.FS) (*offline.Directory, error) {
	if target.URL != "" {
		return nil, errors.New("this works on the files of a stopped node: run it on that machine, with --data")
	}
	dir, err := localDataDir(target)
	if err != nil {
		return nil, err
	}
	return offline.Open(fs, dir)
}

func recoverNode(cmd *cobra.Command, dir *offline.Directory, confirmed bool) error {
	text := dir.Contents() + "\n" + warnings(dir.Gaps())
	if peers := dir.Peers(); len(peers) > 0 {
		text += "\nRecovering cannot be undone. Whatever only " + strings.Join(peers, ", ") + " hold is given up: they can join again only empty.\n"
	} else {
		text += "The node is a cluster of one already.\n"
	}
	text += "The files of damaged replicas are deleted. To keep a way back, copy the directory first.\n"
	if !confirmed {
		text += "Type yes to recover: "
	}
	if _, err := io.WriteString(cmd.OutOrStdout(), text); err != nil {
		return err
	}
	if !confirmed && !answersYes(cmd) {
		return errors.New("nothing was changed: answer yes, or give --yes")
	}
	if err := dir.Recover(); err != nil {
		return err
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), "Recovered. Start the node as before, and then the others with empty data directories.")
	return err
}

// answersYes reads on another goroutine, since the process catches Ctrl-C and a read would not end.
func answersYes(cmd *cobra.Command) bool {
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // The end of the input is a no.
		answer <- line
	}()
	select {
	case line := <-answer:
		return strings.EqualFold(strings.TrimSpace(line), "yes")
	case <-cmd.Context().Done():
		return false
	}
}

func warnings(paragraphs []string) (text string) {
	for _, p := range paragraphs {
		text += "Warning: " + p + "\n"
	}
	return text
}
