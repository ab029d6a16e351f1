package cli_test

import (
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"aksdoctor/internal/cli"
)

func TestTheToolsAnswerAClient(t *testing.T) {
	requests, toServer := io.Pipe()
	fromServer, replies := io.Pipe()
	ended := make(chan cli.Exit)
	go func() {
		ended <- (&cli.App{In: requests, Out: replies, Err: io.Discard}).Run(t.Context(), []string{"mcp", "--demo=pools-wiped"})
	}()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.IOTransport{Reader: fromServer, Writer: toServer}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		tool      string
		arguments map[string]any
		want      string
	}{
		{"check", nil, `"check":"gateway-config-overwritten"`},
		{"trace", map[string]any{"url": "https://shop.example.com/api"}, `"state":"broken"`},
		{"trace", map[string]any{"egress": true}, `"addresses":["203.0.113.`},
		{"routes", nil, `"source":"Ingress shop/api"`},
		{"explain", map[string]any{"check": "502"}, `"id":"gateway-backend-unhealthy"`},
		{"explain", map[string]any{"check": "zzz"}, "aksdoctor explain"},
	} {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: c.arguments})
		if err != nil {
			t.Fatal(err)
		} else if got := result.Content[0].(*mcp.TextContent).Text; !strings.Contains(got, c.want) {
			t.Errorf("%s gave %s, want %s in it", c.tool, got, c.want)
		}
	}
	if tools, err := session.ListTools(t.Context(), nil); err != nil || len(tools.Tools) != 4 {
		t.Errorf("the tools are %v: %v", tools, err)
	}
	if err := session.Close(); err != nil || <-ended != cli.ExitOK {
		t.Errorf("it did not end well: %v", err)
	}
}
