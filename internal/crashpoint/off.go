//go:build !crashpoints

package crashpoint

// Pass does nothing in this build.
func (Point) Pass() {}
