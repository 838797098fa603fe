"""Commands and files in a held pod, through its agent, which speaks the protocol of E2B's daemon."""
