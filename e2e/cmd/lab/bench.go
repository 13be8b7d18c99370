package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/lameduck-lb/lameduck/e2e/internal/bench"
)

// errMissed is not printed. The table has said it, and the JSON must stay the last line.
var errMissed = errors.New("a target was not met")

func (s *settings) bench() *cobra.Command {
	options := bench.DefaultOptions()
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure the controller against its targets and against the upstream one", Args: usage(cobra.NoArgs),
		Long: "Measure the controller against its targets and against the upstream service controller. It needs no root.\n" +
			"With no flags it runs everything. The last line is JSON, and the exit status is 1 if a target is not met.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			results, err := bench.Run(cmd.Context(), string(s.checkout), options, os.Stderr)
			if results == nil {
				return err
			}
			missed, printErr := results.Print(os.Stdout)
			if err = errors.Join(err, printErr); err == nil && missed > 0 {
				return errMissed
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Quick, "quick", false, "run only the small size, on AWS, where latency binds")
	flags.StringSliceVar(&options.Clouds, "cloud", nil, "run only these clouds, at the small size unless --size is given: aws, azure, gcp")
	flags.StringSliceVar(&options.Sizes, "size", nil, "run only these sizes, on AWS unless --cloud is given: small (500x100), large (5000x1000), NODESxSERVICES")
	flags.StringVar(&options.Case, "case", "", "run only the case in which this bounds a removal: latency or rate")
	flags.BoolVar(&options.NoUpstream, "no-upstream", false, "leave out the upstream controller")
	flags.DurationVar(&options.Latency, "latency", options.Latency, "how long every call to the cloud takes")
	flags.IntVar(&options.Removals, "removals", options.Removals, "how many removals to take the median of, where latency binds")
	flags.StringVar(&options.LogDir, "logs", "", "keep the programs' logs in this `folder`")
	return cmd
}
