// Command check-history has Porcupine check the history of registers and counters that `make chaos` writes.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"github.com/anishathalye/porcupine"
)

const patiencePerKey = 2 * time.Minute

// A line of the history. Result is nil if no answer came, and 0 for a swap that did not apply.
type call struct {
	Key, Action      string
	From, Value      int64
	Called, Returned int64
	Result           *int64
}

// step says what a call leaves in its cell, and what it answers.
func (c call) step(held int64) (next, answer int64) {
	switch {
	case c.Action == "read":
		return held, held
	case c.Action == "add":
		return held + c.Value, held + c.Value
	case c.Action == "swap" && held != c.From:
		return held, 0
	default:
		return c.Value, c.Value
	}
}

var model = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		c := input.(call)
		next, answer := c.step(state.(int64))
		return c.Result == nil || *c.Result == answer, next
	},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: check-history FILE")
	}
	file, err := os.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	histories, calls, unanswered := map[string][]porcupine.Operation{}, 0, 0
	for lines := json.NewDecoder(file); lines.More(); calls++ {
		var c call
		if err := lines.Decode(&c); err != nil {
			log.Fatal(err)
		}
		if c.Result == nil {
			// It may take effect at any later time. After all the others is the same as never.
			c.Returned = math.MaxInt64
			unanswered++
		}
		histories[c.Key] = append(histories[c.Key], porcupine.Operation{Input: c, Call: c.Called, Return: c.Returned})
	}
	for key, history := range histories {
		switch porcupine.CheckOperationsTimeout(model, history, patiencePerKey) {
		case porcupine.Illegal:
			log.Fatalf("the history of %s is not linearizable", key)
		case porcupine.Unknown:
			log.Fatalf("the history of %s could not be checked in %s", key, patiencePerKey)
		}
	}
	fmt.Printf("%d linearizable calls (%d unanswered)\n", calls, unanswered)
}
