package suite

// playOrder spreads the long plays among the first two thirds of the short ones.
// Played together they would starve each other, where booting labs give way. Played
// last they would be left to run alone.
func playOrder(plays []Play) (order []int) {
	var long, short []int
	for i, p := range plays {
		if p.Scenario.Long {
			long = append(long, i)
		} else {
			short = append(short, i)
		}
	}
	among, taken := len(short)*2/3, 0
	for n, i := range long {
		upTo := among * (n + 1) / len(long)
		order = append(append(order, i), short[taken:upTo]...)
		taken = upTo
	}
	return append(order, short[taken:]...)
}
