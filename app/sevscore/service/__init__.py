"""The HTTP service. `server.run` starts it, `app` dispatches, and each protocol's routes are in a file of their own."""
