module github.com/whorl-engine/whorl

go 1.26.0

require (
	github.com/klauspost/cpuid/v2 v2.4.2
	github.com/stretchr/testify v1.12.1
	go.uber.org/goleak v1.3.0
	golang.org/x/sys v0.50.0
	pgregory.net/rapid v1.3.0
)

require (
	github.com/klauspost/compress v1.21.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
)
