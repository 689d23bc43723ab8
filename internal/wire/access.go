package wire

import "time"

const (
	// TokensPath lists Tokens, and makes one from a TokenRequest. Followed by a slash and a name, it deletes that one.
	TokensPath = "/v1/holdfast/tokens" //nolint:gosec // a route
	// ReloadPath has the agent read its config again, and answers with Reloaded.
	ReloadPath = "/v1/holdfast/reload"
)

// TokenRequest asks for a new token.
type TokenRequest struct {
	Name     string
	ReadOnly bool
}

// Token is a grant of access over TCP.
type Token struct {
	Name     string
	ReadOnly bool
	Created  time.Time
	By       string
	// Secret is told once, when the token is made.
	Secret string `json:",omitempty"`
}

// Reloaded says what a reload of the config did not apply.
type Reloaded struct{ Warnings []string }

// ConfigCheck is what `holdfast config validate -json` prints.
type ConfigCheck struct {
	Valid            bool
	Errors, Warnings []string
}
