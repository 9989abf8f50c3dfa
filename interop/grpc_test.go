package interop

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/netconn"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// A mirror answers each call with its own payload.
type mirror struct {
	pb.UnimplementedTestServiceServer
	ends chan error // of each stream
}

func (mirror) UnaryCall(_ context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: r.GetPayload()}, nil
}

func (m mirror) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		r, err := stream.Recv()
		if err == nil {
			err = stream.Send(&pb.StreamingOutputCallResponse{Payload: r.GetPayload()})
		}
		if err != nil {
			if m.ends <- err; errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}

func newMirror(options ...grpc.ServerOption) (*grpc.Server, mirror) {
	server, m := grpc.NewServer(options...), mirror{ends: make(chan error, 4)}
	pb.RegisterTestServiceServer(server, m)
	return server, m
}

// check makes each kind of call. It returns a stream that is still open.
func (m mirror) check(t *testing.T, target string, options ...grpc.DialOption) pb.TestService_FullDuplexCallClient {
	conn, err := grpc.NewClient("passthrough:///"+target, append(options, grpc.WithNoProxy())...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	t.Cleanup(cancel)
	client := pb.NewTestServiceClient(conn)

	var calls sync.WaitGroup
	for _, size := range []int{0, 1, 1000, 100_000, 3 << 20} {
		calls.Go(func() {
			body := testbed.Noise(size)
			reply, err := client.UnaryCall(ctx, &pb.SimpleRequest{Payload: &pb.Payload{Body: body}})
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(body, reply.GetPayload().GetBody()), "the bytes differ")
		})
	}
	calls.Wait()
	_, err = client.EmptyCall(ctx, new(pb.Empty))
	assert.Equal(t, codes.Unimplemented, status.Code(err))

	open := func(ctx context.Context) pb.TestService_FullDuplexCallClient {
		stream, err := client.FullDuplexCall(ctx)
		require.NoError(t, err)
		wantMirrored(t, stream, "one")
		wantMirrored(t, stream, strings.Repeat("two", 100_000))
		return stream
	}
	abandoned, abandon := context.WithCancel(ctx)
	open(abandoned)
	abandon()
	assert.NotErrorIs(t, testbed.Receive(t, m.ends), io.EOF)
	return open(ctx)
}

func wantMirrored(t *testing.T, stream pb.TestService_FullDuplexCallClient, text string) {
	require.NoError(t, stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: []byte(text)}}))
	reply, err := stream.Recv()
	require.NoError(t, err)
	assert.True(t, text == string(reply.GetPayload().GetBody()), "the bytes differ")
}

func wantCleanEnd(t *testing.T, stream pb.TestService_FullDuplexCallClient) {
	require.NoError(t, stream.CloseSend())
	_, err := stream.Recv()
	assert.Equal(t, io.EOF, err)
}

func TestGRPCAsAnHTTPHandler(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		server, m := newMirror()
		defer server.Stop()
		target := strings.TrimPrefix(startService(t, bed.Backend, server, true).url, "https://")
		wantCleanEnd(t, m.check(t, target, grpc.WithTransportCredentials(credentials.NewTLS(serviceCert.Client()))))
	})
}

func TestGRPCOverNetconn(t *testing.T) {
	for name, sides := range map[string][2]credentials.TransportCredentials{
		"plain": {insecure.NewCredentials(), insecure.NewCredentials()},
		"tls":   {credentials.NewTLS(serviceCert.Server()), credentials.NewTLS(serviceCert.Client())},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
				g := bed.Group(engine.Config{})
				listener, err := netconn.Listen(g, "tcp", bed.Address(), nil)
				require.NoError(t, err)
				server, m := newMirror(grpc.Creds(sides[0]))
				defer server.Stop()
				served := make(chan error, 1)
				go func() { served <- server.Serve(listener) }()
				target, secured := listener.Addr().String(), grpc.WithTransportCredentials(sides[1])

				wantCleanEnd(t, m.check(t, target, secured))
				assert.ErrorIs(t, testbed.Receive(t, m.ends), io.EOF)
				stream := m.check(t, target, secured, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
					return netconn.Dial(ctx, g, "tcp", address, nil)
				}))

				go server.GracefulStop()
				wantMirrored(t, stream, "while it stops")
				wantCleanEnd(t, stream)
				assert.NoError(t, testbed.Receive(t, served))
			})
		})
	}
}
