"""Workers on Temporal. Only the `worker` command and a configured host load this."""
