package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
)

// ownName ignores the environment, which names the interactive lab.
func (s *settings) ownName() string { return cmp.Or(s.name, "run-"+strings.ToLower(rand.Text()[:8])) }

func (s *settings) run() *cobra.Command {
	options := lab.DefaultOptions()
	var long strings.Builder
	long.WriteString("Play one scenario in a lab of its own. The last line is JSON that counts the losses.\n\nScenarios:")
	for _, listed := range scenario.All {
		fmt.Fprintf(&long, "\n  %-14s %s", listed.Name, listed.Summary)
	}
	cmd := &cobra.Command{
		Use: "run SCENARIO --cloud CLOUD", Short: "Play one scenario in a lab of its own", Long: long.String(),
		Args: usage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Name = s.ownName()
			chosen, err := scenario.Named(args[0])
			if err = errors.Join(err, options.Validate()); err != nil {
				return err
			}
			result, err := chosen.Run(cmd.Context(), s.checkout, options, os.Stderr, os.Stdout)
			if err != nil {
				return err
			}
			return json.NewEncoder(os.Stdout).Encode(result)
		},
	}
	addOptionFlags(cmd, &options)
	addStockFlag(cmd, &options)
	return cmd
}

func (s *settings) demo() *cobra.Command {
	options := lab.DefaultOptions()
	options.Cloud = "aws"
	cmd := &cobra.Command{
		Use: "demo", Short: "Take a node away under load, without and with Lameduck", Args: usage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Name = s.ownName()
			if err := options.Validate(); err != nil {
				return err
			}
			if err := lab.Sweep(); err != nil {
				return err
			}
			return s.compare(cmd.Context(), options)
		},
	}
	addOptionFlags(cmd, &options)
	return cmd
}

func (s *settings) compare(ctx context.Context, options lab.Options) error {
	play := func(title string, options lab.Options) (load.Result, error) {
		fmt.Printf("\n== %s: %s\n\n", title, scenario.Cordon.Summary)
		return scenario.Cordon.Run(ctx, s.checkout, options, os.Stdout, os.Stdout)
	}
	baseline := options
	baseline.Stock, baseline.Set = true, nil
	without, err := play("Without Lameduck", baseline)
	if err != nil {
		return err
	}
	with, err := play("With Lameduck", options)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\n\tSent\tFailed\tLong connections cut\tSeconds with failures")
	row := func(title string, r load.Result) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d of %d\t%d\n", title, r.Sent, r.Failed, r.Cut, r.Streams, r.SecondsWithFailures)
	}
	row("Without Lameduck", without)
	row("With Lameduck", with)
	if err := table.Flush(); err != nil {
		return err
	}
	if !with.Lossless() {
		return errors.New("connections were lost with Lameduck")
	}
	if without.Lossless() {
		return errors.New("the baseline lost nothing, so the comparison proves nothing")
	}
	return nil
}
