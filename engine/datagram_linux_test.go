package engine_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// observedEcho answers each datagram, and passes it on to be looked at.
var observedEcho = engine.OnRead(func(c *engine.Context, d *engine.Datagram) error {
	c.FireRead(d)
	return c.Write(d)
})

func TestDatagramReplyLeavesFromTheAddressAsked(t *testing.T) {
	for network, addresses := range map[string][]string{
		"udp4": {"127.0.0.1", "127.0.0.2"}, "udp6": {"::1"}, "udp": {"127.0.0.2", "::1"},
	} {
		onUDP(t, func(b *udpBed) {
			if network != "udp4" {
				skipWithoutUDP6(b)
			}
			server := b.bindWith(network, ":0", nil, observedEcho)
			for _, ip := range addresses {
				c := b.client(server.at(ip)) // it is connected, so it hears no other address
				b.write(c, ip)
				assert.Equal(b, ip, b.read(c))
				assert.Equal(b, engine.Datagram{
					Peer: udpAddrPort(c.LocalAddr()), Local: netip.MustParseAddr(ip), Interface: udpInterface(b, "lo").Index,
				}, server.want(ip).Datagram)
			}
		})
	}
}

func TestDatagramIsPassedOnToTheOtherFamily(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		skipWithoutUDP6(b)
		v4, v6 := b.bind("127.0.0.1:0"), b.bind("[::1]:0")
		relay := b.bind(":0", engine.OnRead(func(c *engine.Context, d *engine.Datagram) error {
			d.Peer = map[netip.AddrPort]netip.AddrPort{v4.addr: v6.addr, v6.addr: v4.addr}[d.Peer]
			return c.Write(d)
		}))
		v4.send("there", relay.at("127.0.0.1"))
		v6.want("there")
		v6.send("back", relay.at("::1"))
		v4.want("back")
	})
}

func TestAdoptedDatagramSocketReportsItsAddress(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		conn, err := net.ListenUDP("udp4", nil)
		require.NoError(b, err)
		server, init := b.newEnd(nil)
		server.addr = udpAddrPort(conn.LocalAddr())
		testbed.Await(b, b.group.Adopt(conn, init, nil))
		b.write(b.client(server.at("127.0.0.3")), "hello")
		assert.Equal(b, "127.0.0.3", server.want("hello").Local.String())
	})
}

func TestDatagramMarksAndTimes(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		skipWithoutUDP6(b)
		server := b.bindWith("udp", ":0", &engine.ListenConfig{Socket: engine.SocketOptions{ECN: true, Timestamps: true}})
		for _, to := range []netip.AddrPort{server.at("127.0.0.1"), server.at("::1")} {
			for _, client := range []*udpEnd{b.bind(":0"), b.connect(to, nil)} {
				start, marks := time.Now(), []uint8{0, 1, 1, 2, 3, 0}
				require.NoError(b, client.inOneCallback(func(c *engine.Context) (err error) {
					for _, mark := range marks {
						err = errors.Join(err, c.Write(&engine.Datagram{Buf: udpData("x"), Peer: to, Mark: mark}))
					}
					return err
				}))
				for _, mark := range marks {
					got := server.want("x")
					assert.Equal(b, mark, got.ECN)
					assert.WithinRange(b, got.Time, start, time.Now())
				}
			}
		}
	})
}

func TestDatagramMarkKeepsTheTrafficClass(t *testing.T) {
	onUDP(t, func(b *udpBed) {
		const expedited = 46 << 2
		peer, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(b, err)
		defer peer.Close()
		raw, _ := peer.SyscallConn()
		require.NoError(b, raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTOS, 1) }))
		client := b.connect(udpAddrPort(peer.LocalAddr()), &engine.DialConfig{Socket: engine.SocketOptions{
			Control: func(fd uintptr) error { return unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TOS, expedited) },
		}})
		require.NoError(b, client.Write(&engine.Datagram{Mark: 2}))
		control := make([]byte, 64)
		require.NoError(b, peer.SetDeadline(time.Now().Add(testbed.Patience)))
		_, _, _, _, err = peer.ReadMsgUDP(nil, control)
		require.NoError(b, err)
		assert.EqualValues(b, expedited|2, control[unix.CmsgLen(0)])
	})
}

func TestDatagramSocketForEachLoop(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		b := newUDPBed(t, bed, engine.Config{Loops: 2})
		listener, err := b.group.Listen("udp", "127.0.0.1:0", testbed.Handlers(engine.OnRead(func(c *engine.Context, d *engine.Datagram) error {
			d.Buf = udpData(fmt.Sprintf("%p", c.Channel().Loop()))
			return c.Write(d)
		})), &engine.ListenConfig{ReusePort: true})
		require.NoError(t, err)
		loops := map[string]bool{}
		for range 64 {
			c := b.client(udpAddrPort(listener.Addr()))
			b.write(c, "who")
			loops[b.read(c)] = true
		}
		assert.Len(t, loops, len(listener.Channels()))
		assert.Len(t, loops, 2)
	})
}

// A socket with UDP_GRO gets a run as it was sent, which shows that the kernel had it in one piece.
func TestDatagramRunIsOneSend(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		b := newUDPBed(t, bed, engine.Config{})
		from := b.bind("127.0.0.1:0")
		c := b.client(from.addr)
		raw, err := c.SyscallConn()
		require.NoError(t, err)
		require.NoError(t, raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_GRO, 1) }))
		if err != nil {
			t.Skip("the kernel has no UDP_GRO:", err)
		}
		from.sendAtOnce(udpAddrPort(c.LocalAddr()), "aa", "bb", "c", "dd")
		assert.Equal(t, []string{"aabbc", "dd"}, []string{b.read(c), b.read(c)})
	})
}

func TestBadMulticastRequests(t *testing.T) {
	b := newUDPBed(t, testbed.New(t, engine.Blocking, "udp"), engine.Config{})
	_, err := b.group.Listen("udp", "127.0.0.1:0", testbed.Handlers(), &engine.ListenConfig{
		Socket: engine.SocketOptions{Multicast: engine.MulticastOptions{TTL: 256}},
	})
	assert.ErrorContains(t, err, "TTL")
	loopback := b.bind("127.0.0.1:0")
	assert.ErrorContains(t, loopback.join("127.0.0.1", nil), "not a multicast address")
	assert.ErrorContains(t, loopback.join("239.1.1.1", nil), "bind every address")
}

func (e *udpEnd) join(group string, iface *net.Interface) error {
	return e.inOneCallback(func(c *engine.Context) error { return c.JoinGroup(netip.MustParseAddr(group), iface) })
}

func udpInterface(t testing.TB, name string) *net.Interface {
	iface, err := net.InterfaceByName(name)
	require.NoError(t, err)
	return iface
}

// udpNetwork has two links that lead nowhere. Groups are routed to the first.
const udpNetwork = `ip link set lo up
echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
for n in 1 2; do
	ip link add name link$n type veth peer name far$n
	echo 1 > /proc/sys/net/ipv6/conf/far$n/disable_ipv6
	ip link set far$n up
	ip link set link$n up
	ip address add 10.0.$n.1/24 broadcast + dev link$n
	ip address add fe80::$n/64 dev link$n nodad
	ip -6 route replace multicast ff00::/8 dev link$n table local metric $n
done
ip route add default dev link1`

// TestDatagramsOnANetwork runs again in a process with a network of its own, from which nothing can leave.
func TestDatagramsOnANetwork(t *testing.T) {
	const inside = "WHORL_TEST_UDP_NAMESPACE"
	if os.Getenv(inside) == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		child.Env = append(os.Environ(), inside+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
		child.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := child.CombinedOutput()
		if os.Getenv("CI") == "" && (child.Process == nil || strings.Contains(string(output), "cannot build the network")) {
			t.Skipf("this needs user namespaces and iproute2: %v\n%s", err, output)
		}
		require.NoError(t, err, "%s", output)
		return
	}
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	for _, iface := range interfaces {
		require.Zero(t, iface.Flags&net.FlagUp, "the namespace is not a new one")
	}
	configureUDPNetwork(t, udpNetwork)
	for name, test := range map[string]func(*udpBed){
		"broadcast": udpBroadcast, "join and leave": udpJoinAndLeave, "listen on a group": udpListenOnAGroup,
		"no loopback": udpNoLoopback, "small MTU": udpSmallMTU, "full socket": udpFullSocket,
	} {
		t.Run(name, func(t *testing.T) { onUDP(t, test) })
	}
}

func configureUDPNetwork(t testing.TB, script string) {
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, "cannot build the network: %s", output)
}

func udpBroadcast(b *udpBed) {
	for _, network := range []string{"udp4", "udp"} {
		server, client := b.bindWith(network, ":0", nil, observedEcho), b.bind(":0")
		for to, own := range map[string]string{"255.255.255.255": "10.0.1.1", "10.0.2.255": "10.0.2.1"} {
			client.sendAtOnce(server.at(to), "1", "2")
			for _, data := range []string{"1", "2"} {
				got := server.want(data)
				assert.Equal(b, []string{to, own}, []string{got.Group.String(), got.Local.String()})
				assert.Equal(b, server.at(own), client.want(data).Peer)
			}
		}
	}
}

func udpSendingTo(options engine.MulticastOptions) *engine.ListenConfig {
	return &engine.ListenConfig{Socket: engine.SocketOptions{Multicast: options}}
}

func udpJoinAndLeave(b *udpBed) {
	link := udpInterface(b, "link2")
	for _, group := range []string{"239.1.2.3", "ff02::1234"} {
		server, bystander := b.bind(":0", observedEcho), b.bind(":0")
		client := b.bindWith("udp", ":0", udpSendingTo(engine.MulticastOptions{Interface: link}))
		require.NoError(b, errors.Join(server.join(group, link), bystander.join(group, link)))
		client.sendAtOnce(server.at(group), "1", "2")
		for _, data := range []string{"1", "2"} {
			got := server.want(data)
			assert.Equal(b, group, got.Group.String())
			assert.Equal(b, link.Index, got.Interface)
			client.want(data)
		}
		stranger := b.bind(":0") // whose route is by the other link
		require.NoError(b, stranger.Write(&engine.Datagram{Buf: udpData("3"), Peer: server.at(group), Interface: link.Index}))
		server.want("3")

		require.NoError(b, server.inOneCallback(func(c *engine.Context) error { return c.LeaveGroup(netip.MustParseAddr(group), link) }))
		client.send("missed", server.at(group))
		client.send("after it", bystander.at(group))
		bystander.want("after it")
		client.send("direct", server.at("127.0.0.1"))
		server.want("direct")
	}
}

func udpListenOnAGroup(b *udpBed) {
	for _, group := range []string{"239.1.2.3:5000", "[ff02::1234%link2]:5001"} {
		first, second := b.bind(group), b.bind(group)
		b.bind(":0").send("all", netip.MustParseAddrPort(group))
		first.want("all")
		second.want("all")
	}
}

func udpNoLoopback(b *udpBed) {
	const group = "239.1.2.3:5002"
	member := b.bind(group)
	quiet := b.bindWith("udp", ":0", udpSendingTo(engine.MulticastOptions{NoLoopback: true, TTL: 7}))
	quiet.send("missed", netip.MustParseAddrPort(group))
	testbed.Await(b, quiet.Flush())
	b.bind(":0").send("heard", netip.MustParseAddrPort(group))
	member.want("heard")
	require.NoError(b, quiet.inOneCallback(func(c *engine.Context) error {
		return c.Control(func(fd uintptr) error {
			ttl, err4 := unix.GetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MULTICAST_TTL)
			hops, err6 := unix.GetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS)
			assert.Equal(b, []int{7, 7}, []int{ttl, hops})
			return errors.Join(err4, err6)
		})
	}))
}

// Segments cannot be fragmented, so the kernel refuses them where single datagrams can go.
func udpSmallMTU(b *udpBed) {
	configureUDPNetwork(b, "ip link set lo mtu 1500")
	defer configureUDPNetwork(b, "ip link set lo mtu 65536")
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		from, to := b.bind(address), b.bind(address)
		batch := []string{"a", "b", udpNoise(3000), udpNoise(3001)[:3000], udpNoise(3002)[:3000], udpNoise(2000), udpNoise(2000), "c", "d"}
		from.sendAtOnce(to.addr, batch...)
		for _, data := range batch {
			to.want(data)
		}
		assert.Zero(b, from.Dropped())
	}
}

// Datagrams that wait for a slow link count against their socket, which loopback's otherwise never do.
func udpFullSocket(b *udpBed) {
	configureUDPNetwork(b, "tc qdisc add dev lo root tbf rate 20mbit burst 2kb limit 1mb")
	defer configureUDPNetwork(b, "tc qdisc delete dev lo root")
	from := b.bindWith("udp", "127.0.0.1:0", &engine.ListenConfig{Socket: engine.SocketOptions{SendBuffer: 4096}})
	to := b.bind("127.0.0.1:0")
	var batch []string
	for i := range 40 {
		batch = append(batch, udpNoise(1000+i))
	}
	for range 2 {
		from.sendAtOnce(to.addr, batch...)
		to.send("meanwhile", from.addr)
		for _, data := range batch {
			to.want(data)
		}
		from.want("meanwhile")
		from.sendAtOnce(to.addr, "calm")
		to.want("calm")
	}
}
