package httpapi

import (
	"maps"
	"net/http"
	"slices"

	"github.com/google/uuid"

	"holdfast/internal/model"
	"holdfast/internal/orders"
	"holdfast/internal/state"
	"holdfast/internal/wire"
)

func tokenShape(token *model.Token) wire.Token {
	return wire.Token{Name: token.Name, ReadOnly: token.ReadOnly, Created: token.Created, By: token.By}
}

func (a *API) listTokens(w http.ResponseWriter, r *http.Request) error {
	return query(a, w, r, func(view *state.View) ([]wire.Token, error) {
		tokens := []wire.Token{}
		for _, name := range slices.Sorted(maps.Keys(view.Tokens)) {
			tokens = append(tokens, tokenShape(view.Tokens[name].Value))
		}
		return tokens, nil
	})
}

func (a *API) createToken(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[wire.TokenRequest](r)
	if err != nil {
		return err
	}
	token := wire.Token{Name: request.Name, ReadOnly: request.ReadOnly, Secret: uuid.NewString()} // the form that Nomad's clients expect
	index, err := a.change(r, a.Log, "creation of token "+request.Name, func(view *state.View, origin orders.Origin) (state.Update, error) {
		token.Created, token.By = origin.Now, origin.By
		return orders.CreateToken(view, token.Name, token.Secret, token.ReadOnly, origin)
	})
	if err != nil {
		return err
	}
	return reply(w, index, token)
}

func (a *API) revokeToken(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	index, err := a.change(r, a.Log, "revocation of token "+name, func(view *state.View, _ orders.Origin) (state.Update, error) {
		return orders.RevokeToken(view, name)
	})
	if err != nil {
		return err
	}
	return reply(w, index, struct{}{})
}
