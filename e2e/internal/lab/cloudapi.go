package lab

// CloudAPI is the URL of the simulated cloud's API, as reached from Inside.
func CloudAPI() string { return "http://" + cloudAPIAddress.String() }
