package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const defaultTimeout = time.Minute

func (c *cli) addOutputFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&c.output, "output", "o", "", "table (the default) or json")
	setFlagChoices(cmd, "output", "table", "json")
}

func (c *cli) wantsJSON() bool { return c.output == "json" }

func (c *cli) addServerFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&c.server, "server", "s", "", "NATS URL (default: $NATS_URL, or that of muster dev)")
	c.credentials.AddFlags(cmd)
}

func (c *cli) addTimeoutFlag(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&c.timeout, "timeout", defaultTimeout, "how long to wait for each answer")
}

// setFlagChoices gives a flag's values to the shell's completion.
func setFlagChoices[T ~string](cmd *cobra.Command, flag string, choices ...T) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(toStrings(choices), cobra.ShellCompDirectiveNoFileComp)))
}

// parseChoices converts the values of a flag, each of which must be among the known values.
func parseChoices[T ~string](noun string, values []string, known []T) ([]T, error) {
	var chosen []T
	for _, value := range values {
		if !slices.Contains(known, T(value)) {
			return nil, usageErrorf("there is no %s %q; use %s", noun, value, strings.Join(toStrings(known), ", "))
		}
		chosen = append(chosen, T(value))
	}
	return chosen, nil
}

func toStrings[T ~string](values []T) []string {
	var texts []string
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}
