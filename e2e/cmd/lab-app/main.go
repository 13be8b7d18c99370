// Command lab-app is the lab's test application. As "lab-app pause" it is the
// pods' sandbox instead.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	var err error
	if slices.Equal(os.Args[1:], []string{"pause"}) {
		<-ctx.Done()
	} else {
		err = serve(ctx)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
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
	server := &http.Server{Addr: address, Handler: testapp.Handler(pod, os.Getenv("NODE_NAME"))}
	failed := make(chan error, 2)
	go func() { failed <- testapp.Echo(datagrams) }()
	go func() { failed <- server.ListenAndServe() }()
	log.Printf("serving on %s", address)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}
