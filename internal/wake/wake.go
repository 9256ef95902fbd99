// Package wake rouses a goroutine that waits on a channel of capacity one.
package wake

// Up leaves a token in the channel, unless one is there. It never blocks.
func Up(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
