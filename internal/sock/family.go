package sock

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
)

// listenOnFamilies calls listen with the network that the address's host stands for. Left to itself,
// package net takes 0.0.0.0 to include IPv6, and [::] to exclude it if it once could not bind 127.0.0.1.
func listenOnFamilies[T any](config *net.ListenConfig, network, address string, listen func(network string) (T, error)) (T, error) {
	host, _, err := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	switch {
	case err != nil, network != "tcp" && network != "udp":
	case ip == netip.IPv4Unspecified():
		network += "4"
	case canChooseDualStack && (host == "" || ip == netip.IPv6Unspecified()):
		control := config.Control
		config.Control = func(network, address string, raw syscall.RawConn) error {
			if err := controlRaw(raw, setDualStack); err != nil {
				return err
			}
			return control(network, address, raw)
		}
		l, err := listen(network + "6")
		if config.Control = control; !errors.Is(err, syscall.EAFNOSUPPORT) {
			return l, err
		}
	}
	return listen(network)
}

// unmapped gives an IPv4 peer of a dual-stack socket the address that it would have on any other.
func unmapped(addr net.Addr) net.Addr {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp != nil && len(tcp.IP) == net.IPv6len && tcp.IP.To4() != nil {
		return &net.TCPAddr{IP: tcp.IP.To4(), Port: tcp.Port}
	}
	return addr
}
