package honour

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyUsableOrdersStand(t *testing.T) {
	orders := func(text string) (ports []int32, err error) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"lameduck.dev/probe-orders": text}}}
		standing, err := Evidence{}.WithListedNode(node).Orders(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), 10256, false)
		for _, order := range standing {
			ports = append(ports, order.Port)
		}
		return ports, err
	}
	ports, err := orders(`[
		{"port":31000,"answer":"pass","until":"2026-01-01T12:00:01Z","newField":1},
		{"port":31001,"answer":"pass","until":"2026-01-01T12:00:00Z"},
		{"port":31002,"answer":"newAnswer","until":"2026-01-01T12:00:01Z"},
		{"port":31003,"answer":"failCheck","until":"2026-01-01T12:00:01Z"},
		{"port":10256,"answer":"fail","until":"2026-01-01T12:00:01Z"},
		{"port":65558,"answer":"fail","until":"2026-01-01T12:00:01Z"}]`)
	if err != nil || len(ports) != 1 || ports[0] != 31000 {
		t.Errorf("got ports %v and %v, want 31000 alone", ports, err)
	}
	if ports, err := orders(`{"port":31000}`); err == nil || len(ports) > 0 {
		t.Errorf("garbled orders gave ports %v and %v", ports, err)
	}
}
