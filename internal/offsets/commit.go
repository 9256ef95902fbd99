package offsets

import (
	"fmt"
	"hash/crc32"
	"sort"
	"strings"
)

// MaxMetadata is the default of the broker's offset.metadata.max.bytes.
const MaxMetadata = 4096

// A Commit is the progress of one partition.
type Commit struct {
	Offset int64 // the lowest offset that is not done
	Epoch  int32 // its leader epoch

	// The rest travels in the metadata string.

	Done      []Range // above Offset: ascending, not empty, never touching
	DoneEpoch int32   // the latest leader epoch read, to detect a truncation below End
	Origin
}

// An Origin says which topic a commit was made on. Zero means unknown.
type Origin struct {
	TopicID    uint32 // a digest of the topic's id, to detect that it was recreated
	Partitions int32  // how many it had when the group first read it
}

// End returns the offset after the highest one that is done.
func (c *Commit) End() int64 {
	if len(c.Done) == 0 {
		return c.Offset
	}
	return c.Done[len(c.Done)-1].To
}

// Covers reports whether an offset is done.
func (c *Commit) Covers(offset int64) bool {
	i := sort.Search(len(c.Done), func(i int) bool { return c.Done[i].To > offset })
	return offset < c.Offset || i < len(c.Done) && c.Done[i].From <= offset
}

func (c *Commit) addDone(from, to int64) {
	switch {
	case from >= to:
	case len(c.Done) > 0 && c.End() == from:
		c.Done[len(c.Done)-1].To = to
	default:
		c.Done = append(c.Done, Range{from, to})
	}
}

// Version 1 of the metadata, a stored format:
//
//	sluice:1:CHECKSUM:TOPIC_ID:PARTITIONS:DONE_EPOCH:RANGES
//
// CHECKSUM is the CRC-32 of "OFFSET:" and all that follows the checksum's colon, so
// that metadata copied onto another offset is recognised as stale.
const (
	prefix       = "sluice:1:"
	checksumLen  = len("00000000:")
	fieldsFormat = "%08x:%d:%d:"
	maxHeaderLen = len(prefix) + checksumLen + len("00000000:2147483647:2147483647:")
)

// Metadata encodes c in at most limit characters. The highest ranges are left
// out if need be, which only makes their messages run again.
func (c *Commit) Metadata(limit int) string {
	fields := fmt.Sprintf(fieldsFormat, c.TopicID, c.Partitions, c.DoneEpoch)
	room := limit - len(prefix) - checksumLen - len(fields)
	if room < 0 {
		return ""
	}
	body := fields + encodeRanges(c.Offset, c.Done, room)
	return prefix + checksum(c.Offset, body) + body
}

// ParseCommit reads a commit as the broker stored it. Metadata that is foreign,
// damaged or stale is ignored.
func ParseCommit(offset int64, epoch int32, metadata string) Commit {
	bare := Commit{Offset: offset, Epoch: epoch, DoneEpoch: NoEpoch}
	rest, ours := strings.CutPrefix(metadata, prefix)
	if !ours || len(rest) < checksumLen || len(metadata) > MaxMetadata {
		return bare
	}
	body := rest[checksumLen:]
	if rest[:checksumLen] != checksum(offset, body) {
		return bare
	}
	c := bare
	split := strings.LastIndexByte(body, ':') + 1
	if _, err := fmt.Sscanf(body[:split], fieldsFormat, &c.TopicID, &c.Partitions, &c.DoneEpoch); err != nil {
		return bare
	}
	if !c.decodeRanges(body[split:]) {
		return bare
	}
	return c
}

func checksum(offset int64, body string) string {
	return fmt.Sprintf("%08x:", crc32.ChecksumIEEE(fmt.Appendf(nil, "%d:%s", offset, body)))
}
