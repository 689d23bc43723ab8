// Package jobdiff compares two versions of a job, and reports the difference in Nomad's shape.
// It works by reflection, so that a field that the job format gains is compared too.
package jobdiff

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// The values of Type in a diff and its parts.
const (
	None    = "None"
	Added   = "Added"
	Deleted = "Deleted"
	Edited  = "Edited"
)

// Diff compares two normalized jobs, either of which may be nil. It ignores the fields that a server sets.
//
// Every group and task of either job is listed, by name, even if its Type is None. Fields and objects are
// listed only if they differ, except that an edited object keeps the field that names it.
func Diff(old, next *api.Job) *api.JobDiff {
	own := compare("", blockOf(reflect.ValueOf(old)), blockOf(reflect.ValueOf(next)))
	diff := &api.JobDiff{Type: own.Type, Fields: own.Fields, Objects: own.Objects}
	var before, after []*api.TaskGroup
	if old != nil {
		diff.ID, before = *old.ID, old.TaskGroups
	}
	if next != nil {
		diff.ID, after = *next.ID, next.TaskGroups
	}
	groups, order := matchByName(before, after, func(group *api.TaskGroup) string { return *group.Name })
	diff.Type, diff.Fields = withOrder(diff.Type, diff.Fields, "TaskGroup", order)
	for _, pair := range groups {
		group := diffGroup(pair)
		diff.Type, diff.TaskGroups = containing(diff.Type, group.Type), append(diff.TaskGroups, group)
	}
	return diff
}

func diffGroup(group pair[api.TaskGroup]) *api.TaskGroupDiff {
	own := group.compare()
	diff := &api.TaskGroupDiff{Type: own.Type, Name: own.Name, Fields: own.Fields, Objects: own.Objects}
	var absent api.TaskGroup
	tasks, order := matchByName(cmp.Or(group.old, &absent).Tasks, cmp.Or(group.next, &absent).Tasks, func(task *api.Task) string { return task.Name })
	diff.Type, diff.Fields = withOrder(diff.Type, diff.Fields, "Task", order)
	for _, pair := range tasks {
		task := pair.compare()
		diff.Type = containing(diff.Type, task.Type)
		diff.Tasks = append(diff.Tasks, &api.TaskDiff{Type: task.Type, Name: task.Name, Fields: task.Fields, Objects: task.Objects})
	}
	return diff
}

// containing returns the type of a whole once the type of a part is known.
func containing(whole, part string) string {
	if whole == None && part != None {
		return Edited
	}
	return whole
}

// pair is a group or task in both jobs. One side may be nil.
type pair[T any] struct {
	name      string
	old, next *T
}

func (p pair[T]) compare() *api.ObjectDiff {
	return compare(p.name, blockOf(reflect.ValueOf(p.old)), blockOf(reflect.ValueOf(p.next)))
}

// matchByName returns the pairs in the order of their names, and the old positions in their new order.
func matchByName[T any](old, next []*T, nameOf func(*T) string) (pairs []pair[T], order []int) {
	for _, item := range old {
		pairs = append(pairs, pair[T]{name: nameOf(item), old: item})
	}
	for _, item := range next {
		if i := slices.IndexFunc(old, func(other *T) bool { return nameOf(other) == nameOf(item) }); i >= 0 {
			pairs[i].next, order = item, append(order, i)
		} else {
			pairs = append(pairs, pair[T]{name: nameOf(item), next: item})
		}
	}
	slices.SortFunc(pairs, func(a, b pair[T]) int { return strings.Compare(a.name, b.name) })
	return pairs, order
}

// withOrder adds a field for blocks that have changed places, since that alone makes a new version.
func withOrder(whole string, fields []*api.FieldDiff, kind string, order []int) (string, []*api.FieldDiff) {
	if slices.IsSorted(order) {
		return whole, fields
	}
	spell := func(positions []int) string {
		words := make([]string, len(positions))
		for i, position := range positions {
			words[i] = strconv.Itoa(position + 1)
		}
		return strings.Join(words, ", ")
	}
	fields = append(fields, &api.FieldDiff{Type: Edited, Name: kind + " order", Old: spell(slices.Sorted(slices.Values(order))), New: spell(order)})
	sortFields(fields)
	return containing(whole, Edited), fields
}

func sortFields(fields []*api.FieldDiff) {
	slices.SortFunc(fields, func(a, b *api.FieldDiff) int {
		// Shorter first within a list, so that args[10] follows args[9].
		listA, isIndexA := listOf(a.Name)
		listB, isIndexB := listOf(b.Name)
		if isIndexA && isIndexB && listA == listB && len(a.Name) != len(b.Name) {
			return cmp.Compare(len(a.Name), len(b.Name))
		}
		return strings.Compare(a.Name, b.Name)
	})
}

func listOf(field string) (list string, isIndex bool) {
	list, index, _ := strings.Cut(field, "[")
	_, err := strconv.ParseUint(strings.TrimSuffix(index, "]"), 10, 0)
	return list, err == nil
}

func compare(name string, old, next block) *api.ObjectDiff {
	diff := &api.ObjectDiff{Type: change(old.exists(), next.exists(), None), Name: name}
	for _, field := range union(old.fields, next.fields) {
		before, had := old.fields[field]
		after, has := next.fields[field]
		if had == has && before.text == after.text || diff.Type != None && (before.unset || after.unset) {
			continue
		}
		diff.Fields = append(diff.Fields, &api.FieldDiff{Type: change(had, has, Edited), Name: field, Old: before.text, New: after.text})
	}
	sortFields(diff.Fields)
	for _, kind := range union(old.children, next.children) {
		objects, order := compareLists(kind, old.children[kind], next.children[kind])
		diff.Objects = append(diff.Objects, objects...)
		diff.Type, diff.Fields = withOrder(diff.Type, diff.Fields, kind, order)
	}
	if len(diff.Fields)+len(diff.Objects) > 0 {
		diff.Type = containing(diff.Type, Edited)
	}
	return diff
}

func change(had, has bool, otherwise string) string {
	switch {
	case has && !had:
		return Added
	case had && !has:
		return Deleted
	default:
		return otherwise
	}
}

func union[T any](a, b map[string]T) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

// compareLists matches equal blocks first, and then those with the same label or none.
func compareLists(kind string, old, next []block) (diffs []*api.ObjectDiff, order []int) {
	origins, taken := slices.Repeat([]int{-1}, len(next)), make([]bool, len(old))
	equal := func(a, b block) bool { return reflect.DeepEqual(a, b) }
	for _, matches := range []func(a, b block) bool{equal, sameLabel} {
		for n := range next {
			for o := range old {
				if origins[n] < 0 && !taken[o] && matches(old[o], next[n]) {
					origins[n], taken[o] = o, true
				}
			}
		}
	}
	for o, gone := range old {
		if !taken[o] {
			diffs = append(diffs, compare(kind, gone, block{}))
		}
	}
	for n, o := range origins {
		if o < 0 {
			diffs = append(diffs, compare(kind, block{}, next[n]))
			continue
		}
		order = append(order, o)
		if diff := compare(kind, old[o], next[n]); diff.Type != None {
			if name, text := next[n].label(); name != "" {
				diff.Fields = append(diff.Fields, &api.FieldDiff{Type: None, Name: name, Old: text, New: text})
				sortFields(diff.Fields)
			}
			diffs = append(diffs, diff)
		}
	}
	return diffs, order
}

func sameLabel(a, b block) bool {
	nameA, textA := a.label()
	nameB, textB := b.label()
	return nameA == nameB && textA == textB
}
