//! The Tickwright engine.
