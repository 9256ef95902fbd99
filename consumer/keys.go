package consumer

import "math/bits"

// keys holds, for each key with unfinished jobs, the last of them. The jobs of a
// key are linked through job.behind, and only the first is not blocked.
//
// It is a hash table chained through job.collides. A map would hash the hash again,
// three times for each message.
type keys struct {
	buckets []*job // a power of two, at least twice len
	len     int
}

func newKeys() keys { return keys{buckets: make([]*job, 1024)} }

// find returns the link that holds a key's last job, or the nil link where it would go.
func (k *keys) find(key uint64) **job {
	bucket, _ := bits.Mul64(key, uint64(len(k.buckets)))
	link := &k.buckets[bucket]
	for *link != nil && (*link).key != key {
		link = &(*link).collides
	}
	return link
}

// last returns the job that j would wait behind, or nil.
func (k *keys) last(j *job) *job {
	if j.key == 0 {
		return nil
	}
	return *k.find(j.key)
}

// enter puts j at the end of its key.
func (k *keys) enter(j *job) {
	if j.key == 0 {
		return
	}
	link := k.find(j.key)
	if last := *link; last != nil {
		last.behind, j.blocked = j, true
		j.collides, last.collides = last.collides, nil
	} else {
		k.len++
	}
	if *link = j; 2*k.len > len(k.buckets) {
		k.grow()
	}
}

func (k *keys) grow() {
	old := k.buckets
	k.buckets = make([]*job, 2*len(old))
	for _, j := range old {
		for j != nil {
			*k.find(j.key) = j
			j.collides, j = nil, j.collides
		}
	}
}

// leave takes out the first job of a key, and returns the one that is now first.
func (k *keys) leave(j *job) *job {
	next := j.behind
	if next != nil {
		j.behind, next.blocked = nil, false
	} else if j.key != 0 {
		link := k.find(j.key)
		*link, j.collides = j.collides, nil
		k.len--
	}
	return next
}
