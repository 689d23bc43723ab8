// Package version names this build.
package version

// Number is set by the Makefile.
var Number = "0.0.0-dev"
