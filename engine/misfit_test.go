package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

type wrongSignature struct{}

func (wrongSignature) OnOpen(*engine.Context) error  { return nil }
func (wrongSignature) OnClose(*engine.Context) error { return nil }

type mixedReceivers struct{}

func (mixedReceivers) OnOpen(*engine.Context) error                { return nil }
func (*mixedReceivers) OnEnd(*engine.Context, engine.Ending) error { return nil }

func TestACallbackThatWouldNeverBeCalledIsRefused(t *testing.T) {
	assert.ErrorContains(t, enginetest.New(t, wrongSignature{}).Err(), "wrongSignature.OnClose would never be called")
	assert.ErrorContains(t, enginetest.New(t, mixedReceivers{}).Err(), "mixedReceivers.OnEnd would never be called")
	assert.False(t, enginetest.New(t, &mixedReceivers{}).Closed())
}

func TestAnEventThatMissesItsHandlerByAPointerIsAnError(t *testing.T) {
	type login struct{}
	for event, handler := range map[any]engine.Handler{
		login{}:  engine.OnEvent(func(*engine.Context, *login) error { return nil }),
		&login{}: engine.OnEvent(func(*engine.Context, login) error { return nil }),
	} {
		fire := engine.OnOpen(func(c *engine.Context) error { c.FireEvent(event); return nil })
		assert.ErrorContains(t, enginetest.New(t, fire, handler).Err(), "OnEvent waits for")
	}
}
