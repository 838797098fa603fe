//! Where users run warmpod: behind a pooler or a proxy, on IPv6, with a collector.
