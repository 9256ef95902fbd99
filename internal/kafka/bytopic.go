package kafka

// ByTopic groups items as Kafka's requests do: it calls topic once for each topic,
// with what entry made of that topic's items.
func ByTopic[Item, Entry, Topic any](items []Item, name func(Item) string, entry func(Item) Entry, topic func(string, []Entry) Topic) []Topic {
	var names []string
	entries := map[string][]Entry{}
	for _, item := range items {
		n := name(item)
		if entries[n] == nil {
			names = append(names, n)
		}
		entries[n] = append(entries[n], entry(item))
	}
	topics := make([]Topic, len(names))
	for i, n := range names {
		topics[i] = topic(n, entries[n])
	}
	return topics
}
