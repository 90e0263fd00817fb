package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"
)

// outputFormat is the value of the flag -o.
type outputFormat string

const (
	textFormat outputFormat = "text"
	jsonFormat outputFormat = "json"
)

func addOutputFlag(cmd *cobra.Command) *outputFormat {
	format := new(textFormat)
	cmd.Flags().VarP(format, "output", "o", "text or json")
	return format
}

func (f *outputFormat) String() string { return string(*f) }

func (*outputFormat) Type() string { return "format" }

func (f *outputFormat) Set(value string) error {
	format := outputFormat(value)
	if format != textFormat && format != jsonFormat {
		return errors.New("use text or json")
	}
	*f = format
	return nil
}

func (f *outputFormat) print(w io.Writer, result interface{ Print(io.Writer) }) error {
	if *f == jsonFormat {
		return json.NewEncoder(w).Encode(result)
	}
	result.Print(w)
	return nil
}
