//go:build linux

package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// holdVariable turns the test binary into the program, run with --hold.
const holdVariable = "LAMEDUCK_TEST_HOLD"

func TestMain(m *testing.M) {
	if os.Getenv(holdVariable) != "" {
		os.Exit(run([]string{"--hold"}))
	}
	os.Exit(m.Run())
}

func TestHoldWaitsForASignalAndSucceeds(t *testing.T) {
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			command := exec.CommandContext(ctx, binary)
			command.Env = []string{holdVariable + "=1"}
			output, _ := command.StdoutPipe()
			if err := command.Start(); err != nil {
				t.Fatal(err)
			}
			if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
				t.Fatal(err)
			}
			exited := make(chan error, 1)
			go func() { exited <- command.Wait() }()
			select {
			case err := <-exited:
				t.Fatalf("it ended unasked, with %v", err)
			case <-time.After(200 * time.Millisecond):
			}
			_ = command.Process.Signal(signal)
			if err := <-exited; err != nil {
				t.Errorf("it ended with %v", err)
			}
		})
	}
}
