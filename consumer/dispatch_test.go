package consumer

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"sluice.example/sluice/pool"
)

func randomCapacity(rng *rand.Rand) Capacity {
	c := Capacity{Pool: pool.Limits{Max: 1 + rng.IntN(6), Queue: rng.IntN(3) * 4}, Adaptive: rng.IntN(8) == 0}
	switch rng.IntN(8) {
	case 0, 1, 2:
		c.Policy = pool.Policy(rng.IntN(5))
	case 3:
		c.AbortAfter = 20 * time.Millisecond
	case 4:
		c.RateLimit = 2000
	}
	return c
}

// TestAnyHistoryKeepsTheGuarantees leaves most checks to the simulation.
func TestAnyHistoryKeepsTheGuarantees(t *testing.T) {
	cuts := 0
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			route := NewRoute("r")
			route.Ordering, route.Buffer, route.Capacity = Ordering(rng.IntN(3)), minBuffer, randomCapacity(rng)
			route.Batch.Size = []int{1, 1, 7}[rng.IntN(3)]
			route.Retry = Retry{Attempts: 3, Backoff: time.Millisecond, MaxBackoff: 20 * time.Millisecond, Breaker: rng.IntN(2) * 5}
			s := simulate(t, seed, route, 1+rng.IntN(3))

			quick := rng.IntN(2) == 0
			s.latency = func(*Message) time.Duration {
				if quick && rng.IntN(300) > 0 {
					return time.Duration(rng.IntN(2000))
				}
				return time.Duration(rng.IntN(int(5 * time.Millisecond)))
			}
			outage := false
			judge := func(m *Message) error {
				switch {
				case outage || rng.IntN(100) == 0:
					return Unavailable(errBroken)
				case m.Offset%97 == 1:
					return Reject(errBroken)
				case m.Offset%89 == 2, m.Offset%31 == 3 && m.Attempt == 1:
					return errBroken
				}
				return nil
			}
			s.result = func(batch []*Message) error {
				err := s.itemise(judge)(batch)
				if each, itemised := errors.AsType[Outcomes](err); itemised && rng.IntN(2) == 0 {
					return errors.Join(each...) // one outcome for all
				}
				return err
			}

			s.produce(1500, 1+rng.IntN(200))
			for range 3000 {
				i := rng.IntN(len(s.claims))
				switch p, event := s.claims[i], rng.IntN(400); {
				case p.stopped && p.busy == 0:
					s.claims[i] = s.claim(int32(i), p.tracker.Commit())
				case event == 0 && !p.stopped:
					s.stop(p, make(chan struct{}, 1))
				case event == 1:
					s.setCapacity(randomCapacity(rng))
				case event == 2 || outage && event < 20:
					outage = !outage
				case event == 3:
					s.checkCommits()
				}
				s.dispatch()
				s.tick(never)
				if slices.ContainsFunc(s.calls, func(c *call) bool { return c.task.begun.Load() == math.MaxInt32 }) {
					cuts++
				}
			}

			outage = false
			s.runFor(time.Second)
			for i, p := range s.claims {
				if p.stopped {
					s.claims[i] = s.claim(int32(i), p.tracker.Commit())
				}
			}
			s.finish()
			for at, reason := range s.lettered {
				guilty := map[Reason]bool{ReasonRejected: true, ReasonInvalid: at.offset%97 == 1, ReasonExhausted: at.offset%89 == 2}
				if !guilty[reason] || s.succeeded[at] != 0 {
					t.Errorf("%v became a letter for reason %s", at, reason)
				}
			}
		})
	}
	if cuts == 0 {
		t.Error("no history cut a stride")
	}
}

func TestAnOutageIsNotAFailure(t *testing.T) {
	for name, size := range map[string]int{"one at a time": 1, "in batches": 500} {
		t.Run(name, func(t *testing.T) {
			route := NewRoute("r")
			route.Batch.Size = size
			s := simulate(t, 1, route, 4)
			s.produce(20_000, 5000)
			s.runFor(10 * time.Millisecond)
			for minute, err := range []error{Unavailable(errBroken), Throttled(errBroken, 0), errBroken, errBroken} {
				s.result = func([]*Message) error { return err }
				before := s.requests
				s.runFor(time.Minute)
				if requests := s.requests - before; requests > 600+2*65 || minute > 0 && requests > 600 || len(s.lettered) > 0 {
					t.Fatalf("minute %d: %d requests and %d letters", minute, requests, len(s.lettered))
				}
				s.produce(1000, 5000)
			}
			s.result = func([]*Message) error { return nil }
			s.runFor(2 * time.Second)
			if len(s.succeeded) < 20_000 {
				t.Errorf("%d handled two seconds after the recovery", len(s.succeeded))
			}
			s.finish()
		})
	}
}

func failing(s *simulation, err error, bad func(*Message) bool) {
	s.result = func(batch []*Message) error {
		if slices.ContainsFunc(batch, bad) {
			return err
		}
		return nil
	}
}

func TestHealthyMessagesGetPastARunOfBadOnes(t *testing.T) {
	s := simulate(t, 1, NewRoute("r"), 1)
	s.produce(2000, 2000)
	failing(s, errBroken, func(m *Message) bool { return m.Offset < 500 })
	s.runFor(time.Minute)
	if len(s.succeeded) != 1500 {
		t.Errorf("%d of the 1500 healthy ones handled after a minute", len(s.succeeded))
	}
	s.finish() // with nothing healthy left, probes spend attempts after ten minutes
	if len(s.lettered) != 500 {
		t.Errorf("%d letters", len(s.lettered))
	}
}

func TestLoneFailureGetsExactlyItsAttempts(t *testing.T) {
	for _, size := range []int{1, 500} {
		route := NewRoute("r")
		route.Batch.Size = size
		s := simulate(t, 1, route, 1)
		s.produce(500, 50)
		var alone []int
		s.result = func(batch []*Message) error {
			if !slices.ContainsFunc(batch, func(m *Message) bool { return m.Offset == 123 }) {
				return nil
			} else if len(batch) == 1 {
				alone = append(alone, batch[0].Attempt)
			}
			return errBroken
		}
		s.runFor(time.Second)
		if waiting := 500 - len(s.succeeded); waiting != 8 {
			t.Errorf("batches of %d: %d are waiting, and only its own key should be", size, waiting)
		}
		s.finish()
		if !slices.Equal(alone, []int{1, 2, 3, 4, 5, 6}) || len(s.lettered) != 1 || s.lettered[spot{0, 123}] != ReasonExhausted {
			t.Errorf("batches of %d: attempts %v, letters %v", size, alone, s.lettered)
		}
	}
}

func TestTenMinuteRuleForALoneUnavailableMessage(t *testing.T) {
	for name, tc := range map[string]struct {
		err           error
		othersSucceed bool
		letters       int
	}{
		"while others succeed": {Unavailable(errBroken), true, 1},
		"throttled":            {Throttled(errBroken, 0), true, 0},
		"in a quiet outage":    {Unavailable(errBroken), false, 0},
	} {
		s := simulate(t, 1, NewRoute("r"), 1)
		failing(s, tc.err, func(m *Message) bool { return m.Offset == 0 || !tc.othersSucceed })
		s.produce(1, 1)
		s.runFor(time.Second)
		s.produce(5, 5)
		if s.runFor(9 * time.Minute); len(s.lettered) > 0 {
			t.Errorf("%s: a letter before ten minutes", name)
		}
		if s.runFor(time.Hour); len(s.lettered) != tc.letters {
			t.Errorf("%s: %d letters", name, len(s.lettered))
		}
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, messages := range []int{1, 1000} { // the second opens the breaker
		s := simulate(t, 1, NewRoute("r"), 1)
		s.produce(messages, messages)
		failing(s, Throttled(errBroken, time.Minute), func(*Message) bool { return true })
		s.runFor(time.Second)
		before := s.requests
		if s.runFor(58 * time.Second); s.requests != before {
			t.Errorf("%d requests before the minute was over", s.requests-before)
		}
		if s.runFor(2 * time.Second); s.requests == before {
			t.Error("none after it")
		}
	}
}

func TestSlowCallerRunDoesNotIdleThePool(t *testing.T) {
	route := NewRoute("r")
	route.Pool = pool.Fixed(2, 2)
	s := simulate(t, 1, route, 1)
	s.latency = func(m *Message) time.Duration {
		if m.Offset == 4 { // the first to find the pool full
			return time.Hour
		}
		return time.Millisecond
	}
	s.produce(1001, 1001)
	if s.runFor(510 * time.Millisecond); len(s.succeeded) != 1000 || s.meter.callerRuns != 1 {
		t.Errorf("%d handled, with %d caller-runs", len(s.succeeded), s.meter.callerRuns)
	}
	s.finish()
}

func TestSlowCallDoesNotHoldUpItsStride(t *testing.T) {
	s := simulate(t, 1, NewRoute("r"), 1)
	s.latency = func(m *Message) time.Duration {
		if m.Offset == 5000 {
			return time.Hour
		}
		return 100 * time.Nanosecond
	}
	s.produce(10_000, 10_000)
	s.runFor(10 * time.Millisecond)
	if done := s.checkCommits(); done != 9999 || len(s.tasks) == 0 || s.calls[0].task.calls == 1 {
		t.Errorf("%d are done, and the slow one was call %d of its task", done, s.calls[0].task.calls)
	}
	s.finish()
}

func TestFloodingKeyDoesNotStarveOtherPartitions(t *testing.T) {
	route := NewRoute("r")
	route.Buffer = 1 << 20
	s := simulate(t, 1, route, 2)
	s.produce(50_000, 1)
	s.runFor(time.Second)
	s.produce(10_000, 10_000)
	s.runFor(time.Second)
	if done := s.claims[1].tracker.Lowest(); done != 5000 || s.held > route.Buffer {
		t.Errorf("the other partition is at %d, with %d bytes held", done, s.held)
	}
}

func TestDiscardOldestKeepsTheNewest(t *testing.T) {
	route := NewRoute("r")
	route.Pool, route.Policy = pool.Fixed(1, 3), pool.DiscardOldest
	s := simulate(t, 1, route, 1)
	s.produce(1, 1)
	s.runFor(time.Millisecond)
	s.logs[0] = nil
	s.produce(20, 20)
	s.finish()
	for _, offset := range []int64{0, 17, 18, 19} {
		if s.succeeded[spot{0, offset}] == 0 || len(s.succeeded) != 4 {
			t.Fatalf("handled %v", s.succeeded)
		}
	}
}

func TestRateLimitHolds(t *testing.T) {
	for _, size := range []int{1, 50} {
		route := NewRoute("r")
		route.RateLimit, route.Batch.Size, route.Policy = 500, size, pool.Abort
		s := simulate(t, 1, route, 2)
		s.produce(10_000, 1000)
		if s.runFor(10 * time.Second); math.Abs(float64(len(s.succeeded))-5000) > 25 || len(s.lettered) > 0 {
			t.Errorf("batches of %d: %d handled in ten seconds, and %d shed", size, len(s.succeeded), len(s.lettered))
		}
	}
}
