//! A holder keeps its lease through trouble that is not its own.
