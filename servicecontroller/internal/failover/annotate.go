package failover

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	// failedOverAnnotation holds when a node's pods were marked. It keeps the
	// other replicas from marking them again after a live kubelet has objected.
	failedOverAnnotation = "lameduck.dev/failed-over-at"
	// orphanAge is when another replica's inquiry must have lost its owner.
	orphanAge       = 2 * inquiryLife
	annotateTimeout = 2 * time.Second
)

// change sets one annotation of a Node, or removes it if the value is nil.
type change struct {
	node, key string
	value     *string
}

// questions returns the changes that put the inquiry to its witnesses.
func (i inquiry) questions(port uint16) (changes []change) {
	for _, w := range i.witnesses {
		text, err := json.Marshal(healthprobe.Inquiry{Suspect: i.suspect, Control: w.control, Port: port})
		utilruntime.Must(err) // Strings and a number.
		changes = append(changes, change{w.node, healthprobe.InquiryPrefix + i.id, ptr.To(string(text))})
	}
	return changes
}

// sweeper finds the inquiries that nobody waits on. It ages those of other
// replicas by its own clock, so that theirs may differ.
type sweeper struct {
	replica   string
	firstSeen map[string]time.Time
}

func (s *sweeper) sweep(now time.Time, nodes []*corev1.Node, histories map[string]history) (changes []change) {
	open, firstSeen := sets.New[string](), map[string]time.Time{}
	for _, h := range histories {
		if h.inquiry.isOpen() {
			open.Insert(h.inquiry.id)
		}
	}
	for _, node := range nodes {
		for id := range healthprobe.InquiriesOn(node) {
			since, seen := s.firstSeen[id]
			if !seen {
				since = now
			}
			firstSeen[id] = since
			if !open.Has(id) && (strings.HasPrefix(id, s.replica) || now.Sub(since) >= orphanAge) {
				changes = append(changes, change{node: node.Name, key: healthprobe.InquiryPrefix + id})
			}
		}
	}
	s.firstSeen = firstSeen
	return changes
}

// annotate does not retry: a lost question goes unanswered, and a lost removal is found again.
func (f *Failover) annotate(ctx context.Context, changes []change) {
	ctx, cancel := context.WithTimeout(ctx, annotateTimeout)
	defer cancel()
	if err := each(changes, func(_ int, c change) error {
		patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {c.key: c.value}}})
		if err != nil {
			return err
		}
		if _, err = f.config.Client.CoreV1().Nodes().Patch(ctx, c.node, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}); err != nil {
		klog.FromContext(ctx).Error(err, "Failover could not annotate a Node")
	}
}
