//! Runs a simulation on many nodes.
