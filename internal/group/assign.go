package group

import (
	"cmp"
	"maps"
	"slices"

	"sluice.example/sluice/internal/kafka"
)

// A seat is one member while its share is being worked out.
type seat struct {
	id    string
	wants map[string]bool
	share []kafka.TopicPartition // what it would miss least comes last
}

// assign is the cooperative-sticky assignor. It balances the partitions while
// moving as few as it can. One that must move goes to nobody until its owner has
// rejoined without it, so that no partition ever has two owners.
func assign(members map[string]subscription, counts map[string]int) map[string][]kafka.TopicPartition {
	seats := map[string]*seat{}
	var byLoad []*seat
	for _, id := range slices.Sorted(maps.Keys(members)) {
		s := &seat{id: id, wants: map[string]bool{}}
		for _, topic := range members[id].topics {
			s.wants[topic] = true
		}
		seats[id], byLoad = s, append(byLoad, s)
	}
	owners := findOwners(members)

	var free []kafka.TopicPartition
	for _, tp := range interleave(counts) {
		if s := seats[owners[tp].member]; s != nil && s.wants[tp.Topic] {
			s.share = append(s.share, tp)
		} else {
			free = append(free, tp)
		}
	}
	for _, tp := range free {
		var lightest *seat
		for _, s := range byLoad {
			if s.wants[tp.Topic] && (lightest == nil || len(s.share) < len(lightest.share)) {
				lightest = s
			}
		}
		if lightest != nil {
			lightest.share = append(lightest.share, tp)
		}
	}
	for moved := true; moved; {
		moved = moveOne(byLoad)
	}

	shares := map[string][]kafka.TopicPartition{}
	for id, s := range seats {
		shares[id] = slices.DeleteFunc(s.share, func(tp kafka.TopicPartition) bool {
			owner, owned := owners[tp]
			return owned && owner.member != id
		})
	}
	return shares
}

type ownership struct {
	member     string // empty if several claim it in the same generation
	generation int32
}

// findOwners settles conflicting claims in favour of the latest generation.
func findOwners(members map[string]subscription) map[kafka.TopicPartition]ownership {
	owners := map[kafka.TopicPartition]ownership{}
	for id, member := range members {
		for _, tp := range member.owned {
			switch rival, claimed := owners[tp]; {
			case !claimed || member.generation > rival.generation:
				owners[tp] = ownership{id, member.generation}
			case member.generation == rival.generation && rival.member != id:
				owners[tp] = ownership{"", member.generation}
			}
		}
	}
	return owners
}

// interleave lists all partitions with the topics taking turns, so that a member
// that joins takes some of each.
func interleave(counts map[string]int) (all []kafka.TopicPartition) {
	for topic, count := range counts {
		for partition := range int32(count) {
			all = append(all, kafka.TopicPartition{Topic: topic, Partition: partition})
		}
	}
	slices.SortFunc(all, func(a, b kafka.TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Topic, b.Topic))
	})
	return all
}

// moveOne moves a partition from the heaviest seat that can give one to a seat that
// is lighter by two or more, and reports whether there was such a move.
func moveOne(seats []*seat) bool {
	slices.SortStableFunc(seats, func(a, b *seat) int { return cmp.Compare(len(a.share), len(b.share)) })
	for _, giver := range slices.Backward(seats) {
		for _, taker := range seats {
			if len(taker.share)+2 > len(giver.share) {
				break
			}
			for i, tp := range slices.Backward(giver.share) {
				if taker.wants[tp.Topic] {
					giver.share = slices.Delete(giver.share, i, i+1)
					taker.share = append(taker.share, tp)
					return true
				}
			}
		}
	}
	return false
}
