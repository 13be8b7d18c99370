package work

import (
	"slices"
	"testing"
	"time"
)

func TestUrgentKeysGoFirstAndEachKeyOnce(t *testing.T) {
	q := NewLanedQueue[string]("", time.Second, time.Second)
	defer q.ShutDown()
	for _, key := range []string{"a", "b", "c"} {
		q.Add(key)
	}
	q.Hurry("new", 0)
	q.Hurry("c", 0)
	q.Add("new")

	var got []string
	for q.Len() > 0 {
		key, _ := q.Get()
		got = append(got, key)
		q.Done(key)
	}
	if want := []string{"new", "c", "a", "b"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
