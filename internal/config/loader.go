package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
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
	src, err := readFile(file)
	if err != nil {
		l.faults = append(l.faults, fmt.Errorf("cannot read the config: %w", err))
		return
	}
	l.loadText(file, src)
}

func (l *loader) loadText(file string, src []byte) {
	tree, err := parse(src)
	if err != nil {
		if at, ok := errors.AsType[*parser.PosError](err); ok {
			file, err = fmt.Sprintf("%s:%d", file, at.Pos.Line), at.Err
		}
		if !errors.As(err, new(explained)) {
			err = fmt.Errorf("not valid HCL in UTF-8: %.1000s", err.Error())
		}
		l.faults = append(l.faults, fmt.Errorf("%s: %w", file, err))
		return
	}
	if list, ok := tree.Node.(*ast.ObjectList); ok {
		l.loadItems(file, "", list.Items)
	}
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
