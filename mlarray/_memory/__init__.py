"""Native arrays with their owners, and the streams that use their memory."""
