package main

import "fmt"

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
