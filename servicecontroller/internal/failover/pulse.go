package failover

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

const (
	pulsePeriod = 2 * time.Second
	// away is the gap between the API server's answers that counts as an outage.
	away = 3 * pulsePeriod
	// settling is how long kubelets get to watch their pods again after one.
	// Until they do, none would undo a false alarm.
	settling = 30 * time.Second
)

// pulse follows whether the API server is there.
type pulse struct {
	mu             sync.Mutex
	last, returned time.Time
}

func (p *pulse) follow(ctx context.Context, client kubernetes.Interface) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, away)
		defer cancel()
		if _, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1}); err == nil {
			p.beat(time.Now())
		}
	}, pulsePeriod)
}

func (p *pulse) beat(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.last.IsZero() && now.Sub(p.last) >= away {
		p.returned = now
	}
	p.last = now
}

func (p *pulse) isSteady(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return now.Sub(p.last) < away && now.Sub(p.returned) >= settling
}
