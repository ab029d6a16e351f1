package kubeclient

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// DialTimeout leaves time to ask Azure about an API server that drops every packet.
const DialTimeout = 8 * time.Second

// dialer repeats a failure to connect for a moment, so that reads which follow one another do not each wait for it.
type dialer struct {
	net.Dialer

	mu       sync.Mutex
	failure  error
	failedAt time.Time
}

func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	d.mu.Lock()
	failure, failedAt := d.failure, d.failedAt
	d.mu.Unlock()
	if time.Since(failedAt) < d.Timeout/2 {
		return nil, failure
	}
	connection, err := d.DialContext(ctx, network, address)
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && ctx.Err() == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.failure, d.failedAt = err, time.Now()
	}
	return connection, err
}

// NoConnection words an error that says that this machine could not connect at all. It is "" for any other.
func NoConnection(err error) string {
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return failure.Error()
	}
	return ""
}
