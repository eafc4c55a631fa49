//! Tickwright.
