//! A streaming replica of Postgres is promoted under live leases.
