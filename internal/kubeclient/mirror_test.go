package kubeclient_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"aksdoctor/internal/kube"
	"aksdoctor/internal/kubeclient"
)

// mirrored gives a read of the Services in shop, which returns how many reads have reached the server.
func mirrored(t *testing.T, events <-chan string) (mirror *kubeclient.Mirror, read func() string) {
	t.Helper()
	var reads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Has("limit"):
			fmt.Fprint(w, `{"metadata":{"resourceVersion":"7"}}`)
		case !query.Has("watch"):
			fmt.Fprint(w, reads.Add(1))
		case events == nil || query.Get("resourceVersion") != "7":
			w.WriteHeader(http.StatusForbidden)
		default:
			for w.(http.Flusher).Flush(); r.Context().Err() == nil; w.(http.Flusher).Flush() {
				select {
				case event := <-events:
					fmt.Fprintln(w, event)
				case <-r.Context().Done():
				}
			}
		}
	}))
	t.Cleanup(server.Close)
	client, err := kubeclient.New(&rest.Config{Host: server.URL}, "test", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	mirror = client.NewMirror(t.Context())
	return mirror, func() string {
		body, err := client.JSON(kubeclient.WithMirror(t.Context(), mirror), kube.Services.In("shop"))
		if err != nil {
			t.Fatal(err)
		}
		return string(body)
	}
}

func TestAReplyIsKeptUntilTheWatchSaysOtherwise(t *testing.T) {
	events := make(chan string)
	mirror, read := mirrored(t, events)
	got := read() + read()
	isLive := mirror.Oldest().IsZero()
	events <- `{"type":"DELETED","object":{"metadata":{"namespace":"shop","name":"api","resourceVersion":"8"}}}`
	<-mirror.Changed
	events <- `{"type":"DELETED","object":{"metadata":{"namespace":"blog","name":"api","resourceVersion":"9"}}}`
	got += read() + read()
	events <- `{"type":"ERROR","object":{"code":410}}`
	<-mirror.Changed
	if got += read(); got != "11223" || !isLive || mirror.Oldest().IsZero() {
		t.Errorf("the reads gave %s, want 11223; it was live: %v; now the oldest is %v", got, isLive, mirror.Oldest())
	}
}

func TestWithoutTheRightToWatchAReplyHasAnAge(t *testing.T) {
	mirror, read := mirrored(t, nil)
	got := read()
	hasAge := !mirror.Oldest().IsZero()
	mirror.Forget()
	if got += read(); got != "12" || !hasAge {
		t.Errorf("the reads gave %s, want 12; it had an age: %v", got, hasAge)
	}
}
