module github.com/whorl-engine/whorl/interop

go 1.26.0

replace github.com/whorl-engine/whorl => ../

require (
	github.com/stretchr/testify v1.12.1
	github.com/whorl-engine/whorl v0.0.0
)
