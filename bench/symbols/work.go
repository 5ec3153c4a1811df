package main

import (
	"os"
	"sort"
	"strconv"
	"time"
)

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func work() int {
	var words []string
	for i := 0; i < 2000; i++ {
		words = append(words, strconv.Itoa(i*7919))
	}
	sort.Strings(words)
	return fibonacci(25) + len(words)
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	for start := time.Now(); time.Since(start).Seconds() < seconds; {
		work()
	}
}
