package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// A ratio compares klease's median with a peer's. Above 1, klease is the better.
type ratio struct {
	what  string
	value float64
	floor float64 // what it is meant to reach; zero if it is only reported
}

type report []ratio

func (r *report) add(what string, better, worse, floor float64) {
	if better > 0 && worse > 0 { // With -contender, one side is missing.
		*r = append(*r, ratio{what, better / worse, floor})
	}
}

func (r report) print() {
	fmt.Print("\n| klease against the peer; above 1 is better | Ratio | Floor | |\n|---|---|---|---|\n")
	for _, x := range r {
		floor, verdict := "", ""
		if x.floor > 0 {
			floor, verdict = number(x.floor), "met"
		}
		if x.value < x.floor {
			verdict = "missed"
		}
		fmt.Printf("| %s | %s | %s | %s |\n", x.what, number(x.value), floor, verdict)
	}
}

// chart draws each ratio as a bar from 1, on a logarithmic scale.
func (r report) chart() []byte {
	const labels, perDecade, row, top = 470, 110, 22, 50
	x := func(v float64) float64 { return labels + perDecade*(1+math.Log10(min(max(v, 0.1), 1e4))) }
	height := top + row*len(r) + 10
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="sans-serif" font-size="12">`+"\n", x(1e4)+50, height)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	svg.WriteString(`<text x="10" y="20" font-size="14" font-weight="bold">klease against the peer: to the right is better</text>` + "\n")
	for v := 0.1; v < 2e4; v *= 10 {
		fmt.Fprintf(&svg, `<line x1="%.1f" x2="%.1[1]f" y1="%d" y2="%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle" fill="#555">%[5]s×</text>`+"\n",
			x(v), top-5, height-10, top-10, number(v))
	}
	for i, ratio := range r {
		y, colour := top+row*i, "#2a7ab0"
		if ratio.value < 1 {
			colour = "#d9822b"
		}
		from, to := x(min(1, ratio.value)), x(max(1, ratio.value))
		fmt.Fprintf(&svg, `<text x="10" y="%d">%s</text><rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/><text x="%.1f" y="%[1]d">%[8]s×</text>`+"\n",
			y+12, html.EscapeString(ratio.what), from, y, max(1, to-from), colour, to+5, number(ratio.value))
	}
	svg.WriteString("</svg>\n")
	return []byte(svg.String())
}
