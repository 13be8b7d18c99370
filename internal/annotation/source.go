package annotation

// Source names what a Service's author or the operator must edit: the
// annotation if the Service has it, or else the flag that it would override.
func (k Key[T]) Source(values map[string]string, flag string) string {
	if _, found := k.Of(values); found {
		return "annotation " + k.Name
	}
	return "the controller's " + flag + ", which annotation " + k.Name + " overrides"
}
