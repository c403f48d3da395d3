"""Messages to agents: the queue, the registered receivers, and the state of each delivery."""
