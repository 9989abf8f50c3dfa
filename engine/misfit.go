package engine

import (
	"fmt"
	"reflect"
	"sync"
)

// misfits has the result of findMisfit for each type of handler that has been added.
var misfits sync.Map

// checkMethods refuses a handler with a callback that would never be called, which the compiler
// cannot see.
func checkMethods(h Handler, has hooks) error {
	t := reflect.TypeOf(h)
	verdict, known := misfits.Load(t)
	if !known {
		verdict, _ = misfits.LoadOrStore(t, findMisfit(t, has))
	}
	err, _ := verdict.(error)
	return err
}

func findMisfit(handler reflect.Type, has hooks) error {
	t := handler
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	name := func(m reflect.Method, _ bool) string { return m.Name }
	// In the order of the hooks. With a name that is not constant, the linker would keep every
	// exported method of the program.
	for i, method := range [...]string{
		name(t.MethodByName("OnAdd")), name(t.MethodByName("OnOpen")), name(t.MethodByName("OnRead")),
		name(t.MethodByName("OnReadDone")), name(t.MethodByName("OnResume")), name(t.MethodByName("OnEvent")),
		name(t.MethodByName("OnError")), name(t.MethodByName("OnClose")), name(t.MethodByName("OnRemove")),
		name(t.MethodByName("OnWrite")), name(t.MethodByName("OnWriteFile")), name(t.MethodByName("OnFlush")),
		name(t.MethodByName("OnEnd")),
	} {
		if method != "" && has&(1<<i) == 0 {
			return fmt.Errorf("whorl: %v.%s would never be called: check its signature and its receiver", handler, method)
		}
	}
	return nil
}

// checkEventType refuses to let an event pass a handler that waits for the same type with one
// pointer more or less.
func checkEventType[T any](event any) error {
	wanted := reflect.TypeFor[T]()
	if _, ok := event.(*T); ok || wanted.Kind() == reflect.Pointer && wanted.Elem() == reflect.TypeOf(event) {
		return fmt.Errorf("whorl: OnEvent waits for a %v, but the event is a %T", wanted, event)
	}
	return nil
}
