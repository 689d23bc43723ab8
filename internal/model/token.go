package model

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// Token grants access over TCP. Its secret is not kept.
type Token struct {
	Name     string
	Digest   string
	ReadOnly bool `json:",omitempty"`
	Created  time.Time
	By       string
}

// TokenDigest is what is kept of a secret. Secrets are random, so it needs neither salt nor stretching.
func TokenDigest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
