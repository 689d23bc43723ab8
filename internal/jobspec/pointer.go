package jobspec

import "reflect"

// deref returns what p points to, or the zero value if p is nil.
func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// setDefault fills in a field that is nil.
func setDefault[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

// replaceZero fills in a field that is nil or points to the zero value.
func replaceZero[T comparable](field **T, value T) {
	var zero T
	if deref(*field) == zero {
		*field = &value
	}
}

// equal compares two policies by value, though their fields are pointers.
func equal[T any](a, b *T) bool { return reflect.DeepEqual(a, b) }
