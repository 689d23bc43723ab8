package jobspec

// Limits on a job file, so that a mistake in one is refused before it takes minutes or gigabytes.
const (
	// MaxFileSize is the size in bytes of a job file, a variable file, or a file that a job reads.
	MaxFileSize = 1 << 20
	// MaxNesting is the depth of blocks, brackets and quotes.
	MaxNesting = 64
	// MaxOperators is the number of operators and template directives, which nest without brackets.
	MaxOperators = 10_000
	// MaxBlocks is the number of blocks once dynamic ones are expanded.
	MaxBlocks = 50_000
	// MaxIterations is the number of turns taken by all for expressions together.
	MaxIterations = 100_000
	// MaxExpandedSize is the size in bytes of all values together, once evaluated.
	MaxExpandedSize = 8 << 20
)

// Limits on a job.
const (
	// MaxCount is the largest count of a group.
	MaxCount = 10_000
	// MaxNameLength is the length in bytes of a job's ID, and of a job's, group's or task's name.
	// It leaves room for the suffixes of log files within the 255 bytes of a file name.
	MaxNameLength = 200
)
