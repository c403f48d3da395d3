"""The server process: its lock and lifetime, its sockets, and the authentication of its clients."""
