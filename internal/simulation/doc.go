// Package simulation has only tests: random programs for both ends of a connection, which run on the
// real engine and codecs over the simulated network of package enginetest.
//
// "make simulate" runs them with random seeds. A failure prints WHORL_SEED=n, and with that in the
// environment the same test replays it. With -v the replay lists each step of the programs.
package simulation
