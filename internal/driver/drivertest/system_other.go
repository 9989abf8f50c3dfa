//go:build !linux

package drivertest

func (Subject) systemScenarios(Transport) []scenario { return nil }

func kernelWorkers() []string { return nil }

// collectPipes has nothing to do, as only Linux has drivers that splice.
func (*end) collectPipes() {}
