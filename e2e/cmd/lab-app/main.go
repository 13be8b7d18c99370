// Command lab-app is the lab's test application. As "lab-app pause" it is the
// pods' sandbox instead, and as "lab-app hook" a preStop hook.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
)

var (
	linger  = flag.Duration("linger", 0, "how long to go on accepting connections after SIGTERM")
	delay   = flag.Duration("delay", 0, "how long the hook waits before it acts")
	unready = flag.Duration("unready", 0, "have the hook fail /ready for this long, rather than stop the application")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	var err error
	switch flag.Arg(0) {
	case "pause":
		<-ctx.Done()
	case "hook":
		err = hook()
	default:
		err = serve(ctx)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// hook tells the application in its container to stop, or to fail its readiness.
func hook() error {
	time.Sleep(*delay)
	action := "stop"
	if *unready > 0 {
		action = "unready"
	}
	response, err := http.Post(fmt.Sprintf("http://127.0.0.1:%d/%s", testapp.Port, action), "", nil)
	if err != nil {
		return err
	}
	time.Sleep(*unready)
	return response.Body.Close()
}

// serve finishes the open requests when ctx ends.
func serve(ctx context.Context) error {
	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	address := fmt.Sprintf(":%d", testapp.Port)
	datagrams, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	readiness, failReadiness := context.WithCancel(ctx)
	defer failReadiness()
	mux := http.NewServeMux()
	mux.Handle("/", testapp.Handler(pod, os.Getenv("NODE_NAME")))
	mux.HandleFunc("POST /stop", func(http.ResponseWriter, *http.Request) { stop() })
	mux.HandleFunc("POST /unready", func(http.ResponseWriter, *http.Request) { failReadiness() })
	mux.HandleFunc("/ready", func(w http.ResponseWriter, _ *http.Request) {
		if readiness.Err() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux}
	failed := make(chan error, 2)
	go func() { failed <- testapp.Echo(datagrams) }()
	go func() { failed <- testapp.Serve(server) }()
	log.Printf("serving on %s", address)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		time.Sleep(*linger)
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}
