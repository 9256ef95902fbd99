package consumer

// keys holds, for each key with unfinished jobs, the last of them. The jobs of a
// key are linked through job.behind, and only the first is not blocked.
type keys map[uint64]*job

// last returns the job that j would wait behind, or nil.
func (k keys) last(j *job) *job {
	if j.key == 0 {
		return nil
	}
	return k[j.key]
}

// enter puts j behind last, which is what the method of that name returned.
func (k keys) enter(j, last *job) {
	if last != nil {
		last.behind, j.blocked = j, true
	}
	if j.key != 0 {
		k[j.key] = j
	}
}

// leave takes out the first job of a key, and returns the one that is now first.
func (k keys) leave(j *job) *job {
	next := j.behind
	if next != nil {
		j.behind, next.blocked = nil, false
	} else if j.key != 0 {
		delete(k, j.key)
	}
	return next
}
