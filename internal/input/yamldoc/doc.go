// Package yamldoc reads YAML and JSON files that people write into Go types.
//
// It reports every fault with its path and line, and leaves out a fault that only
// follows from an earlier one. It reads an unquoted number as the text that was
// written, so 1.10 stays "1.10". It refuses a file that is past its limits before
// expanding the file's aliases.
package yamldoc
