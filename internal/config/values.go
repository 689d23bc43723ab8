package config

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/hashicorp/hcl/hcl/ast"
	hclstrconv "github.com/hashicorp/hcl/hcl/strconv"
	"github.com/hashicorp/hcl/hcl/token"
)

func tokenText(t token.Token) (string, error) {
	switch t.Type {
	case token.STRING:
		return hclstrconv.Unquote(t.Text)
	case token.HEREDOC:
		return heredocText(t)
	default:
		return t.Text, nil
	}
}

// heredocText survives the heredocs that HCL 1 scans and then panics on.
func heredocText(t token.Token) (text string, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the heredoc is malformed; write the value in quotes")
		}
	}()
	return fmt.Sprint(t.Value()), nil
}

// text reads any single value, since Nomad's files quote numbers and bools at will.
func text(value ast.Node) (string, error) {
	literal, ok := value.(*ast.LiteralType)
	if !ok {
		return "", errors.New("must be a single value, not a list or a block")
	}
	return tokenText(literal.Token)
}

func texts(value ast.Node) ([]string, error) {
	list, ok := value.(*ast.ListType)
	if !ok {
		return nil, errors.New(`must be a list, as in ["a", "b"]`)
	}
	items := make([]string, len(list.List))
	for i, node := range list.List {
		var err error
		if items[i], err = text(node); err != nil {
			return nil, fmt.Errorf("item %d %w", i+1, err)
		}
	}
	return items, nil
}

func blockItems(value ast.Node) ([]*ast.ObjectItem, error) {
	block, ok := value.(*ast.ObjectType)
	if !ok {
		return nil, errors.New("must be a block in braces")
	}
	return block.List.Items, nil
}

// scalar reads a single value with parse, and says what was wanted if that fails.
func scalar[T any](value ast.Node, wanted string, parse func(string) (T, bool)) (T, error) {
	s, err := text(value)
	if err != nil {
		var zero T
		return zero, err
	}
	parsed, ok := parse(s)
	if !ok {
		return parsed, fmt.Errorf("must be %s, not %q", wanted, s)
	}
	return parsed, nil
}

func nonEmpty(value ast.Node) (string, error) {
	return scalar(value, "a name", func(s string) (string, bool) { return s, s != "" })
}

func boolean(value ast.Node) (bool, error) {
	return scalar(value, "true or false", func(s string) (bool, bool) {
		b, err := strconv.ParseBool(s)
		return b, err == nil
	})
}

func amount(value ast.Node) (int, error) {
	return scalar(value, "a whole number, 0 or more", func(s string) (int, bool) {
		n, err := strconv.Atoi(s)
		return n, err == nil && n >= 0
	})
}

func port(value ast.Node) (int, error) {
	return scalar(value, "a port from 1 to 65535", func(s string) (int, bool) {
		n, err := strconv.ParseUint(s, 10, 16)
		return int(n), err == nil && n > 0
	})
}

func percent(value ast.Node) (float64, error) {
	return scalar(value, "a percentage from 0 to 100", func(s string) (float64, bool) {
		f, err := strconv.ParseFloat(s, 64)
		return f, err == nil && f >= 0 && f <= 100
	})
}

func duration(value ast.Node) (time.Duration, error) {
	return scalar(value, `a duration such as "30s" or "24h"`, func(s string) (time.Duration, bool) {
		d, err := time.ParseDuration(s)
		return d, err == nil && d >= 0
	})
}
