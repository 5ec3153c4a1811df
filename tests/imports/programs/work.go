// Writes Go's own profiles of CPU time, the heap and blocking into the current folder.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var sink uint64
var kept [][]byte

func mix(value uint64) uint64 { return value*6364136223846793005 + value>>7 } // It is inlined.

//go:noinline
func spin(rounds int) {
	for i := 0; i < rounds; i++ {
		sink = mix(sink + 1)
	}
}

//go:noinline
func descend(depth, rounds int) {
	if depth == 0 {
		spin(rounds)
		return
	}
	descend(depth-1, rounds)
}

//go:noinline
func keep() { kept = append(kept, make([]byte, 4096)) }

//go:noinline
func drop() { kept[0] = make([]byte, 512) }

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.MemProfileRate = 1
	runtime.SetBlockProfileRate(1)
	pprof.StartCPUProfile(create("cpu.pprof"))
	pprof.Do(context.Background(), pprof.Labels("tenant", "red"), func(context.Context) { descend(5, 100_000_000) })
	pprof.Do(context.Background(), pprof.Labels("tenant", "blue", "zone", "north"), func(context.Context) { spin(50_000_000) })
	spin(30_000_000)
	pprof.StopCPUProfile()
	for i := 0; i < 100; i++ {
		keep()
		drop()
	}
	<-time.After(10 * time.Millisecond)
	runtime.GC()
	for _, name := range []string{"heap", "allocs", "block", "goroutine"} {
		pprof.Lookup(name).WriteTo(create(name+".pprof"), 0)
	}
}
