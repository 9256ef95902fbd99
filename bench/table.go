package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const tableHeader = `| work | contestant | CPU a message | spread | Sluice's lead | messages a second | peak memory | |
| --- | --- | --: | --: | --: | --: | --: | --- |
`

// A result is one run.
type result struct {
	nanos     float64 // of CPU, for each message
	perSecond float64
	peakMiB   float64
	figure    float64 // what the kind of work measures besides, if anything
}

func (a *arena) runRow(ctx context.Context, r row, who *regexp.Regexp, rounds int) error {
	contestants := slices.DeleteFunc(slices.Clone(r.contestants), func(c contestant) bool { return !who.MatchString(c.name) })
	results := make([][]result, len(contestants))
	for range rounds { // by turns, so that a slow spell of the machine strikes all alike
		for i, c := range contestants {
			one, err := a.run(ctx, r, c)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			results[i] = append(results[i], one)
		}
	}

	var ours float64
	for i, c := range contestants {
		sorted := func(of func(result) float64) (values []float64) {
			for _, one := range results[i] {
				values = append(values, of(one))
			}
			slices.Sort(values)
			return values
		}
		median := func(of func(result) float64) float64 { return sorted(of)[rounds/2] }
		nanos := sorted(func(r result) float64 { return r.nanos })
		name, lead, besides := "", fmt.Sprintf("%.2fx", nanos[rounds/2]/ours), ""
		if i == 0 {
			name, lead, ours = r.name, "", nanos[rounds/2]
		}
		if format := figureFormats[r.work]; format != "" {
			besides = fmt.Sprintf(format, median(func(r result) float64 { return r.figure }))
		}
		fmt.Printf("| %s | %s | %s ns | %.0f%% | %s | %s | %.0f MiB | %s |\n",
			name, c.name, grouped(nanos[rounds/2]), 100*(nanos[rounds-1]-nanos[0])/nanos[rounds/2], lead,
			grouped(median(func(r result) float64 { return r.perSecond })), median(func(r result) float64 { return r.peakMiB }), besides)
	}
	return nil
}

func grouped(n float64) string {
	digits := fmt.Sprintf("%.0f", n)
	var groups []string
	for ; len(digits) > 3; digits = digits[:len(digits)-3] {
		groups = append(groups, digits[len(digits)-3:])
	}
	groups = append(groups, digits)
	slices.Reverse(groups)
	return strings.Join(groups, ",")
}
