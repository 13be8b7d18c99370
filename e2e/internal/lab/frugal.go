package lab

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// frugal is the environment of Kubernetes' programs. Each is nearly idle, and with
// more threads would spend most of its time waking them.
var frugal = map[string]string{"GOMAXPROCS": "1", "GOGC": "300"}

// timerSlack is how late the kernel may wake a lab's process. A busy Go program
// naps for 20 µs at a time, and in a virtual machine each exact wake-up is costly.
const timerSlack = time.Millisecond

// withLaxTimers runs start on a thread whose timer slack the programs that it starts inherit.
func withLaxTimers(start func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := setTimerSlack(timerSlack); err != nil {
		return err
	}
	return errors.Join(start(), setTimerSlack(0))
}

// setTimerSlack acts on this thread. Zero restores what it started with.
func setTimerSlack(slack time.Duration) error {
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0); err != nil {
		return fmt.Errorf("setting the timer slack: %w", err)
	}
	return nil
}
