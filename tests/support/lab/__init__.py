"""A test harness that runs the real Copilot CLI offline, against a scripted model."""
