package orders

import (
	"errors"
	"regexp"

	"holdfast/internal/model"
	"holdfast/internal/state"
)

// ErrNoToken means that no token has that name.
var ErrNoToken = errors.New("token not found")

var validTokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]*$`)

// CreateToken grants access to whoever has the secret.
func CreateToken(view *state.View, name, secret string, readOnly bool, origin Origin) (state.Update, error) {
	var update state.Update
	if len(name) > 64 || !validTokenName.MatchString(name) {
		return update, refuse("cannot use %q as a token's name: use up to 64 letters, digits and the marks . _ @ -, starting with a letter or digit", name)
	} else if view.Tokens[name].Value != nil {
		return update, refuse("a token named %s exists; choose another name, or first run: holdfast token revoke %s", name, name)
	}
	token := &model.Token{Name: name, Digest: model.TokenDigest(secret), ReadOnly: readOnly, Created: origin.Now, By: origin.By}
	update.Add(state.PutToken(name, token).IfUnchanged(0))
	return update, nil
}

// RevokeToken ends a token's access.
func RevokeToken(view *state.View, name string) (state.Update, error) {
	var update state.Update
	row := view.Tokens[name]
	if row.Value == nil {
		return update, ErrNoToken
	}
	update.Add(state.PutToken(name, nil).IfUnchanged(row.Modified))
	return update, nil
}
