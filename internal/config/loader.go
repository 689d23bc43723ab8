package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	"github.com/hashicorp/hcl/hcl/token"
)

// loader applies files to a Config, key by key, so that each message can name its line.
type loader struct {
	config   Config
	warnings []string
	faults   []error
	// setAt maps a key to the file and line that last set it.
	setAt map[string]string
}

func (l *loader) loadFile(file string) {
	src, err := os.ReadFile(file)
	if err != nil {
		l.faults = append(l.faults, fmt.Errorf("cannot read the config: %w", err))
		return
	}
	// HCL 1 takes neither a byte order mark nor a comment without its newline.
	src = append(bytes.TrimPrefix(src, []byte("\ufeff")), '\n')
	tree, err := parser.Parse(src)
	if last := lastToken(src); err == nil && last.Type == token.ASSIGN {
		// HCL 1 drops such a key without a word.
		err = &parser.PosError{Pos: last.Pos, Err: errors.New(`a value is missing after "="`)}
	}
	if err != nil {
		if at, ok := errors.AsType[*parser.PosError](err); ok {
			file, err = fmt.Sprintf("%s:%d", file, at.Pos.Line), at.Err
		}
		l.faults = append(l.faults, fmt.Errorf("%s: not valid HCL in UTF-8: %w", file, err))
		return
	}
	if list, ok := tree.Node.(*ast.ObjectList); ok {
		l.loadItems(file, "", list.Items)
	}
}

func lastToken(src []byte) (last token.Token) {
	tokens := scanner.New(src)
	tokens.Error = func(token.Pos, string) {} // The parser reports these.
	for t := tokens.Scan(); t.Type != token.EOF; t = tokens.Scan() {
		if t.Type != token.COMMENT {
			last = t
		}
	}
	return last
}

func (l *loader) loadItems(file, prefix string, items []*ast.ObjectItem) {
	for _, item := range items {
		where := fmt.Sprintf("%s:%d", file, item.Pos().Line)
		name, value, err := splitItem(item)
		key := prefix + name
		if err == nil {
			err = l.loadKey(file, key, value)
		}
		if reason, ok := errors.AsType[noEffectError](err); ok {
			l.warnings = append(l.warnings, fmt.Sprintf("%s: %s is ignored: %s", where, key, reason))
		} else if err != nil {
			l.faults = append(l.faults, fmt.Errorf("%s: %s: %w", where, key, err))
		}
		l.setAt[key] = where
	}
}

func (l *loader) loadKey(file, key string, value ast.Node) error {
	set, known := settings[key]
	if known {
		if err := set(&l.config, value); err != nil {
			return err
		}
	}
	switch {
	case isSection(key):
		items, err := blockItems(value)
		l.loadItems(file, key+".", items)
		return err
	case known:
		return nil
	}
	return noEffectError("it means nothing to holdfast; check the spelling, or remove it")
}

func isSection(key string) bool {
	for known := range settings {
		if strings.HasPrefix(known, key+".") {
			return true
		}
	}
	return false
}

// splitItem reads `plugin "exec" {…}` as the name plugin with the value `{ exec {…} }`.
func splitItem(item *ast.ObjectItem) (name string, value ast.Node, err error) {
	name, err = tokenText(item.Keys[0].Token)
	if len(item.Keys) == 1 {
		return name, item.Val, err
	}
	inner := &ast.ObjectItem{Keys: item.Keys[1:], Val: item.Val}
	return name, &ast.ObjectType{List: &ast.ObjectList{Items: []*ast.ObjectItem{inner}}}, err
}

func (l *loader) checkPortRange() {
	if low, high := l.config.MinDynamicPort, l.config.MaxDynamicPort; low > high {
		where := cmp.Or(l.setAt["client.min_dynamic_port"], l.setAt["client.max_dynamic_port"])
		l.faults = append(l.faults, fmt.Errorf("%s: min_dynamic_port (%d) is above max_dynamic_port (%d); change one of them", where, low, high))
	}
}
