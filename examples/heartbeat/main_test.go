package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/engine/idle"
)

func TestOnlyASilentClientIsDropped(t *testing.T) {
	ch := enginetest.NewWith(t, engine.Config{}, pipeline(time.Second))
	ch.Advance(2 * time.Second)
	ch.Feed("PONG\nhello\n")
	assert.Equal(t, "PING\nPING\nhello\n", ch.Written())

	ch.Advance(4 * time.Second)
	assert.Equal(t, "PING\nPING\n", ch.Written())
	assert.ErrorIs(t, ch.Err(), idle.ErrTimeout)
}
