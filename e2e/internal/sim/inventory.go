package sim

// Inventory is an account that lets a test look at its parts, with no call counted.
type Inventory interface {
	// Resources lists what the API can make, change or delete, if its ID is wanted.
	Resources(wanted func(id string) bool) []Resource
	Entrances() []Entrance
}

// Resource is one part of an account.
type Resource struct {
	Kind, ID string
	// Marks is the text that says whose it is: its name, tags or description.
	Marks string
	// State spells its settings, and changes only through a write.
	State string
}

// Entrance is a way into a balancer, as the writes that have ended left it.
type Entrance struct {
	Marks, Address string
	// Protocol is tcp, udp or tcp_udp. Port is zero for all ports.
	Protocol string
	Port     int
	// NodePort is zero where packets pass through.
	NodePort int
	// Targets are the nodes that have not been told to leave, whatever their health.
	Targets []string
}
