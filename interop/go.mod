module github.com/whorl-engine/whorl/interop

go 1.26.0

replace github.com/whorl-engine/whorl => ../

require (
	github.com/stretchr/testify v1.12.1
	github.com/whorl-engine/whorl v0.0.0
)

require (
	github.com/gorilla/websocket v1.5.3 // indirect
	github.com/klauspost/compress v1.21.0 // indirect
	github.com/klauspost/cpuid/v2 v2.4.2 // indirect
	go.uber.org/goleak v1.3.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/sys v0.50.0 // indirect
)
