package azure

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// sharedToken signs in once for all SDK clients, each of which would otherwise run az again.
type sharedToken struct {
	credential func() (azcore.TokenCredential, error)
	// tenant is "" for the sign-in's default one.
	tenant string
	caller atomic.Pointer[string]
	// refused says that ARM has turned the token down, so that a new az login is worth asking for.
	refused atomic.Bool

	turn  chan struct{} // guards the fields below, and unlike a mutex can be given up on
	token azcore.AccessToken
	err   error
	asked time.Time
}

const (
	renewBefore = 2 * time.Minute
	// A failure is kept briefly, so that one round of reads fails once and the next sees a new az login.
	askAgainAfter = 5 * time.Second
)

func (s *sharedToken) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return azcore.AccessToken{}, ctx.Err()
	}
	isGood := time.Until(s.token.ExpiresOn) > renewBefore && !s.refused.Load()
	if options.Claims == "" && (isGood || time.Since(s.asked) < askAgainAfter) {
		return s.token, s.err
	}
	token, err := s.ask(ctx, options)
	if err != nil {
		err = final{&signInError{cause: err, claims: options.Claims, tenant: s.tenant, timedOut: errors.Is(ctx.Err(), context.DeadlineExceeded)}}
	}
	// A challenge that cannot be met leaves the old token good for reads.
	if ctx.Err() == nil && (err == nil || options.Claims == "") {
		s.token, s.err, s.asked = token, err, time.Now()
		s.refused.Store(false)
		s.caller.Store(new(holder(token.Token)))
	}
	return token, err
}

func (s *sharedToken) ask(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	credential, err := s.credential()
	if err != nil {
		return azcore.AccessToken{}, err
	}
	options.TenantID = cmp.Or(s.tenant, options.TenantID)
	return credential.GetToken(ctx, options)
}

func (s *sharedToken) forTenant(tenant string) *sharedToken {
	return &sharedToken{credential: s.credential, tenant: tenant, turn: make(chan struct{}, 1)}
}

// holder is the name in a token. It is only shown, so the signature does not matter.
func holder(token string) string {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return ""
	}
	var claims struct {
		UPN        string `json:"upn"`
		UniqueName string `json:"unique_name"`
		ObjectID   string `json:"oid"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	return cmp.Or(claims.UPN, claims.UniqueName, claims.ObjectID)
}

// Caller names who is signed in, or is "" before the first request.
func (c *Client) Caller() string {
	if name := c.token.caller.Load(); name != nil {
		return *name
	}
	return ""
}
