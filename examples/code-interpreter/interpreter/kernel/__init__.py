"""What runs inside a kernel's process. The server imports none of it."""
