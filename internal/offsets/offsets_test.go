package offsets

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// TestCommitCoversExactlyWhatIsDone plays a log with gaps through a series of
// owners, each resuming from the stored commit of the one before.
func TestCommitCoversExactlyWhatIsDone(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 0))
		stuckOneIn := []int{2, 10, 100, 5000}[seed%4]
		var log []int64
		for offset := int64(0); len(log) < 60_000; offset++ {
			if rng.IntN(50) == 0 {
				offset += rng.Int64N(1 << rng.IntN(8))
			}
			log = append(log, offset)
		}

		done := map[int64]bool{}
		stored := Commit{Epoch: NoEpoch, DoneEpoch: NoEpoch}
		for range 4 {
			tracker := NewTracker(stored)
			first, _ := slices.BinarySearch(log, stored.Offset)
			for _, offset := range log[first : first+rng.IntN(len(log)-first+1)] {
				verdict := tracker.Judge(offset)
				if (verdict == Skip) != done[offset] {
					t.Fatalf("seed %d: offset %d got verdict %d with done = %t", seed, offset, verdict, done[offset])
				}
				if verdict == Wait {
					if offset < stored.End() || tracker.count == 0 {
						t.Fatalf("seed %d: offset %d waits for nothing", seed, offset)
					}
					break
				}
				if verdict == Skip {
					tracker.Advance(offset+1, 0)
					continue
				}
				entry := new(Entry)
				tracker.Add(entry, offset, 0)
				if rng.IntN(stuckOneIn) != 0 {
					tracker.Done(entry)
					done[offset] = true
				}
			}

			commit := tracker.Commit()
			metadata := commit.Metadata(MaxMetadata)
			stored = ParseCommit(commit.Offset, commit.Epoch, metadata)
			cramped := ParseCommit(commit.Offset, commit.Epoch, commit.Metadata(rng.IntN(300)))
			if len(metadata) > MaxMetadata {
				t.Fatalf("seed %d: %d characters", seed, len(metadata))
			}
			for _, offset := range log {
				if stored.Covers(offset) != done[offset] || cramped.Covers(offset) && !done[offset] {
					t.Fatalf("seed %d: the commit is wrong about offset %d, done = %t", seed, offset, done[offset])
				}
			}
		}
	}
}

func TestRewindForgetsWhatTheLogLost(t *testing.T) {
	tracker := NewTracker(Commit{Offset: 10, Epoch: 3, Done: []Range{{12, 20}, {25, 30}}, DoneEpoch: 4})
	var ten, eleven Entry
	tracker.Add(&ten, 10, 3)
	tracker.Add(&eleven, 11, 3)

	tracker.Rewind(15, 3, 0)
	if got := tracker.Commit(); !reflect.DeepEqual(got, Commit{Offset: 10, Epoch: 3, Done: []Range{{12, 15}}, DoneEpoch: 3}) {
		t.Errorf("above the pending offsets: %+v", got)
	}
	tracker.Rewind(11, 3, 0)
	tracker.Done(&ten)
	tracker.Done(&eleven)
	if got := tracker.Commit(); got.Offset != 11 || got.Done != nil {
		t.Errorf("between them: %+v", got)
	}
}

// These strings are stored in users' clusters, and must be readable for good.
var goldenV1 = []struct {
	metadata string
	commit   Commit
}{
	{"sluice:1:1be0c579:00000000:0:-1:", Commit{Offset: 7, DoneEpoch: NoEpoch}},
	{"sluice:1:11676e18:cafe0123:12:5:rBg1hDCH", Commit{Offset: 1000, Done: []Range{{1001, 101001}, {101003, 101010}}, DoneEpoch: 5, Origin: Origin{0xcafe0123, 12}}},
	{"sluice:1:0bc22faa:00000001:3:2:bqB", Commit{Offset: 40, Done: []Range{{41, 42}, {43, 44}, {45, 47}}, DoneEpoch: 2, Origin: Origin{1, 3}}},
}

func TestGoldenMetadata(t *testing.T) {
	for _, golden := range goldenV1 {
		if got := golden.commit.Metadata(MaxMetadata); got != golden.metadata {
			t.Errorf("wrote %q, want %q", got, golden.metadata)
		}
		if got := ParseCommit(golden.commit.Offset, 0, golden.metadata); !reflect.DeepEqual(got, golden.commit) {
			t.Errorf("read %q as %+v", golden.metadata, got)
		}
	}
}

func TestUntrustedMetadataIsIgnored(t *testing.T) {
	good := goldenV1[1]
	for name, got := range map[string]Commit{
		"foreign": ParseCommit(1000, 0, "kgo-1a2b"),
		"stale":   ParseCommit(999, 0, good.metadata),
		"damaged": ParseCommit(1000, 0, good.metadata[:len(good.metadata)-2]),
		"newer":   ParseCommit(1000, 0, strings.Replace(good.metadata, ":1:", ":2:", 1)),
	} {
		if !reflect.DeepEqual(got, Commit{Offset: got.Offset, DoneEpoch: NoEpoch}) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func FuzzParseCommit(f *testing.F) {
	for _, golden := range goldenV1 {
		f.Add(golden.commit.Offset, golden.metadata[len(prefix)+checksumLen:])
	}
	f.Fuzz(func(t *testing.T, offset int64, body string) {
		c := ParseCommit(offset, 0, prefix+checksum(offset, body)+body)
		if len(c.Done) > 3*len(body) {
			t.Fatalf("%d ranges from %d characters", len(c.Done), len(body))
		}
		at := offset
		for _, r := range c.Done {
			if r.From <= at || r.To <= r.From {
				t.Fatalf("ranges out of order: %+v", c)
			}
			at = r.To
		}
		if again := ParseCommit(offset, 0, c.Metadata(MaxMetadata)); len(body) < int(maxDigits) && !reflect.DeepEqual(again, c) {
			t.Fatalf("%+v came back as %+v", c, again)
		}
	})
}
