package offsets

import (
	"math"
	"math/bits"
	"strings"
)

// Ranges are written in one of two forms, in digits of six bits:
//
//	r  run lengths, not done and done by turns; each in digits of five bits,
//	   lowest first, with the sixth set on all but the last
//	b  a bitmap of done offsets from the commit's offset on, lowest bit first
const (
	digits     = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	runsForm   = 'r'
	bitmapForm = 'b'
	bitmapBits = 6
	runBits    = 5
	moreDigits = 1 << runBits
	maxDigits  = int64(MaxMetadata - maxHeaderLen - 1)
)

// alwaysFits reports whether span offsets fit the metadata whichever of the
// pending ones among them finish.
//
// A pending offset adds at most one digit to the runs that are not done. A done
// run of n takes at most 1 + log2(n)/5, and since log is concave their sum is
// largest when all are equally long.
func alwaysFits(pending, span int64) bool {
	return span <= maxDigits*bitmapBits ||
		pending*int64(2*runBits+bits.Len64(uint64(span/pending))) <= maxDigits*runBits
}

// encodeRanges returns the shorter form or, if neither fits, the one that reaches higher.
func encodeRanges(base int64, done []Range, room int) string {
	if len(done) == 0 || room < 2 {
		return ""
	}
	runs, runsEnd := encodeRuns(base, done, room)
	bitmapEnd := base + min(done[len(done)-1].To-base, int64(room-1)*bitmapBits)
	bitmapLen := int(bitmapEnd-base+bitmapBits-1) / bitmapBits
	if runsEnd > bitmapEnd || runsEnd == bitmapEnd && len(runs) <= 1+bitmapLen {
		return string(runs)
	}
	bitmap := make([]byte, bitmapLen)
	for _, r := range done {
		for i := r.From - base; i < min(r.To, bitmapEnd)-base; i++ {
			bitmap[i/bitmapBits] |= 1 << (i % bitmapBits)
		}
	}
	for i, value := range bitmap {
		bitmap[i] = digits[value]
	}
	return string(bitmapForm) + string(bitmap)
}

func encodeRuns(base int64, done []Range, room int) (text []byte, end int64) {
	text, end = []byte{runsForm}, base
	for _, r := range done {
		longer := appendRun(appendRun(text, r.From-end), r.To-r.From)
		if len(longer) > room {
			break
		}
		text, end = longer, r.To
	}
	return text, end
}

func appendRun(text []byte, n int64) []byte {
	for ; n >= moreDigits; n >>= runBits {
		text = append(text, digits[n%moreDigits|moreDigits])
	}
	return append(text, digits[n])
}

// decodeRanges fills c.Done and reports whether text was well formed.
func (c *Commit) decodeRanges(text string) bool {
	if text == "" {
		return true
	}
	values := make([]int64, len(text)-1)
	for i := range values {
		if values[i] = int64(strings.IndexByte(digits, text[i+1])); values[i] < 0 {
			return false
		}
	}
	if c.Offset < 0 {
		return false
	}
	return text[0] == runsForm && c.decodeRuns(values) || text[0] == bitmapForm && c.decodeBitmap(values)
}

func (c *Commit) decodeRuns(values []int64) bool {
	at, isDone := c.Offset, false
	var run int64
	var shift int
	for _, value := range values {
		part := value % moreDigits
		if shift+bits.Len64(uint64(part)) > 63 {
			return false
		}
		run |= part << shift
		if value >= moreDigits {
			shift += runBits
			continue
		}
		if run == 0 || run > math.MaxInt64-at {
			return false
		}
		if isDone {
			c.addDone(at, at+run)
		}
		at, isDone, run, shift = at+run, !isDone, 0, 0
	}
	return shift == 0 && !isDone
}

func (c *Commit) decodeBitmap(values []int64) bool {
	size := int64(len(values)) * bitmapBits
	for i := range size {
		if values[i/bitmapBits]>>(i%bitmapBits)&1 == 0 {
			continue
		}
		if i == 0 || i >= math.MaxInt64-c.Offset {
			return false
		}
		c.addDone(c.Offset+i, c.Offset+i+1)
	}
	return true
}
