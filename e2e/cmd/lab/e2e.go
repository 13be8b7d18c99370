package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/e2e/internal/suite"
)

const (
	// labsPerCore, and one more that boots, fill the machine. A starved lab loses requests of its own accord.
	labsPerCore = 3
	// mostLabs bounds the memory, of which each takes over a gigabyte.
	mostLabs = 10
)

func (s *settings) e2e() *cobra.Command {
	runner := &suite.Runner{Checkout: s.checkout, Options: lab.DefaultOptions(), Progress: os.Stdout}
	runner.Options.Cloud = "aws,gcp,azure"
	var baseline bool
	cmd := &cobra.Command{
		Use: "e2e [SCENARIO...]", Short: "Play scenarios, by default all, on several clouds, and judge them",
		RunE: func(cmd *cobra.Command, names []string) error {
			runner.Options.Name = s.ownName()
			clouds := strings.Split(runner.Options.Cloud, ",")
			chosen, err := scenario.Chosen(names)
			if err = errors.Join(err, validate(runner, clouds)); err != nil {
				return err
			}
			plays := suite.Plan(chosen, clouds, baseline)
			if len(plays) == 0 {
				return fmt.Errorf(`none of those scenarios can happen on --cloud %s: see "lab run --help"`, runner.Options.Cloud)
			}
			if err := lab.Sweep(); err != nil {
				return err
			}
			if runner.Logs, err = os.MkdirTemp("", "lameduck-e2e-"); err != nil {
				return err
			}
			fmt.Printf("Playing %d runs, %d at a time. Their logs are in %s\n", len(plays), runner.Jobs, runner.Logs)
			if err := runner.Run(cmd.Context(), plays); err != nil {
				return err
			}
			return errors.Join(suite.PrintLosses(os.Stdout, plays), judge(plays, runner.Logs))
		},
	}
	addOptionFlags(cmd, &runner.Options)
	cmd.Flag("cloud").Usage += "; several, with commas"
	cmd.Flags().BoolVar(&baseline, "baseline", false, "also play each scenario as with --stock")
	cmd.Flags().IntVar(&runner.Jobs, "jobs", min(labsPerCore*runtime.GOMAXPROCS(0)+1, mostLabs), "how many labs run at once")
	return cmd
}

func validate(runner *suite.Runner, clouds []string) error {
	if runner.Jobs < 1 {
		return fmt.Errorf("--jobs %d is out of range: choose 1 or more", runner.Jobs)
	}
	options := runner.Options
	for _, options.Cloud = range clouds {
		if err := options.Validate(); err != nil {
			return err
		}
	}
	return nil
}

func judge(plays []suite.Play, logs string) error {
	var failed []string
	for _, p := range plays {
		if p.Fault() != nil {
			failed = append(failed, p.Name())
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %d runs failed: %s\nTheir timelines and logs are in %s", len(failed), len(plays), strings.Join(failed, ", "), logs)
	}
	fmt.Printf("\nAll %d runs passed.\n", len(plays))
	return nil
}
