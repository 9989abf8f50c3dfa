//go:build !linux

package main

func examineLinux(bool) *linuxHost { return nil }
