package jobspec

// Limits on a job file, so that a mistake in one is refused before it takes minutes or gigabytes.
const (
	// MaxFileSize is the size in bytes of a job file, a variable file, or a file that a job reads.
	MaxFileSize = 1 << 20
	// MaxTokens is the number of names, literals, signs and line ends in HCL, and of values in JSON.
	MaxTokens = 100_000
	// MaxWordLength is the length in bytes of an unquoted name or number.
	MaxWordLength = 1000
	// MaxNesting is the depth of blocks, brackets and quotes, and that of a value.
	MaxNesting = 64
	// MaxOperators is the number of operators and template directives, which nest without brackets.
	// There can be as many indexes again.
	MaxOperators = 10_000
	// MaxBlocks is the number of blocks once dynamic ones are expanded, or of objects in JSON.
	MaxBlocks = 50_000
	// MaxIterations is the number of turns taken by all for expressions together.
	MaxIterations = 100_000
	// MaxExpandedSize is the size in bytes of all values together, once evaluated.
	MaxExpandedSize = 8 << 20
	// MaxWork is what all expressions together may compute, in bytes handled. See stepCost.
	MaxWork = 32 << 20
	// MaxBcryptCost is the cost of one call of bcrypt that takes as long as all calls together may.
	MaxBcryptCost = 16
	// MaxErrors is the number of errors after which a file is read no further.
	MaxErrors = 100
)

// Limits on a job.
const (
	// MaxCount is the largest count of a group.
	MaxCount = 10_000
	// MaxTotalCount is the largest sum of the counts of a job's groups.
	MaxTotalCount = 100_000
	// MaxNameLength is the length in bytes of a job's ID, and of a job's, group's or task's name.
	// It leaves room for the suffixes of log files within the 255 bytes of a file name.
	MaxNameLength = 200
	// MaxCrons is the number of a periodic job's cron lines.
	MaxCrons = 1000
	// MaxCronsLength is their length together.
	MaxCronsLength = 32 << 10
	// MaxPatternLength is the length in bytes of a regular expression or a version range.
	MaxPatternLength = 16 << 10
	// MaxPatternSize is the length of a job's regular expressions together, with repeats written out.
	MaxPatternSize = 200_000
)
